"""EnCodec: the audio codec of the codec editor."""
