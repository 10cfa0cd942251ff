"""ROSVOT: note transcription."""
