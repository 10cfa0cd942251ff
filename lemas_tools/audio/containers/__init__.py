"""Parse container structure without decoding: where the audio is, and whether the file is truncated."""
