"""Tests of grapheme-to-phoneme conversion."""
