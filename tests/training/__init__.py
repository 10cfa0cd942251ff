"""Tests of `lemas train`."""
