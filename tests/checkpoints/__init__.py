"""Tests of reading checkpoints in their released formats."""
