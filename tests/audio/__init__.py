"""Tests of audio decoding, downmixing and tags."""
