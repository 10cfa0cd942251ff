"""Tests of `lemas separate`."""
