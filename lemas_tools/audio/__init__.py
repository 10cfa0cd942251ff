"""Audio decoding and encoding. Samples are float32 arrays of shape [frames, channels]."""
