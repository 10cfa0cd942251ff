"""Scores: notes with lyrics, and their file formats."""
