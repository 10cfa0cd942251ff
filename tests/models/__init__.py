"""Tests of model downloads and of the metric models."""
