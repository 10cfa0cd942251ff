"""Singing transcription: phrases, timed lyrics and notes."""
