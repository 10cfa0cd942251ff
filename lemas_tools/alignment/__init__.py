"""Forced alignment: word times and scores from CTC emissions and a transcript."""
