"""Tests of `lemas import` and `lemas export`."""
