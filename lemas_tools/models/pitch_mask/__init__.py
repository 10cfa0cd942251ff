"""The light tier's vocal separator."""
