"""Checkpoint layouts, cases recorded from the authors' code, and the builder of stand-in checkpoints."""
