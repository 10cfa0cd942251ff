"""Tests of `lemas filter`."""
