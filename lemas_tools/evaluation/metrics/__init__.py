"""Metric functions on texts, times and samples, independent of records and models."""
