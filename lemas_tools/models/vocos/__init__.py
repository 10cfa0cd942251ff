"""Vocos: the mel vocoder."""
