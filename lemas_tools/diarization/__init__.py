"""Speaker diarization: speech regions, clustering, turns, and linking across recordings."""
