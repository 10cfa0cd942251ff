"""Speech synthesis from sentences and a voice."""
