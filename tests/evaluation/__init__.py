"""Tests of the metrics and `lemas eval`."""
