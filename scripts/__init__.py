"""Generators of the demo's input, the shell completions, the command reference and the bundled weights."""
