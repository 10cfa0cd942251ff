"""Tests of forced alignment and `lemas align`."""
