"""`lemas models check`: run a model on a known input, and evaluate the result with the built-in metrics."""
