"""Lyrics recognition: SenseVoice, Paraformer and Parakeet, or Whisper."""
