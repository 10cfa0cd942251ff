"""LEMAS-TTS and F5-TTS: speech synthesis by flow matching."""
