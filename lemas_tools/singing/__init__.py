"""Singing from a score or a melody."""
