"""The speaker encoder of Seed-TTS-eval: WavLM large with an ECAPA-TDNN head."""
