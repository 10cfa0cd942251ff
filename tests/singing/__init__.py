"""Tests of `lemas sing`."""
