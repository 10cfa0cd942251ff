"""Stages: the per-record logic of each command."""
