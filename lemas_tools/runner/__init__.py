"""The record runner: everything about a command except its own logic."""
