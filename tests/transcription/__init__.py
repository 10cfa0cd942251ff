"""Tests of `lemas transcribe-notes`."""
