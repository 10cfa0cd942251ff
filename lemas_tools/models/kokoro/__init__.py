"""Kokoro: the light tier's speech synthesis."""
