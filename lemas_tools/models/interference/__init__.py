"""The detector of music and overlapping speech."""
