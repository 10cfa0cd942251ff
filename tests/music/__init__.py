"""Tests of notes, lyrics and score formats."""
