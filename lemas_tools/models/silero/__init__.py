"""Silero VAD: speech activity detection."""
