"""The building blocks that several models share. They operate on tensors, never on files or records."""
