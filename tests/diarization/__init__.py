"""Tests of diarization."""
