"""Tests of `lemas synth`."""
