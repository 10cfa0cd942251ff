"""Train the detector of music and overlapping speech on synthesized audio. See docs/measure.md."""
