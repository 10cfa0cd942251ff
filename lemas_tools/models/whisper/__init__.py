"""Whisper: speech recognition and language detection."""
