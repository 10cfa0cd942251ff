"""Assigning groups of records to train, dev and test sets."""
