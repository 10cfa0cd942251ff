"""Tests of tokenization, normalization and romanization."""
