"""wav2vec 2.0 and other CTC models, for forced alignment."""
