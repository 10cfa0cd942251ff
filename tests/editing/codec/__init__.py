"""Tests of the autoregressive codec editors."""
