"""Tests of take checking and selection."""
