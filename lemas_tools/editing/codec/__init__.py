"""Autoregressive editing: LEMAS-Edit and VoiceCraft generate new codec frames for a masked span."""
