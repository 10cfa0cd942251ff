"""Text front end: tokenization, normalization to spoken form, and romanization."""
