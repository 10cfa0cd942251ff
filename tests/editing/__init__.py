"""Tests of `lemas edit`."""
