"""Tests of what all commands share: records, audio, output files and the runner."""
