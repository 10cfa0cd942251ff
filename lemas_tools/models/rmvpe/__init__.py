"""RMVPE: vocal pitch tracking."""
