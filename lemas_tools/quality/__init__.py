"""Measurements of the audio quality of speech."""
