"""Records: one JSON object per line."""
