"""Tests of the Python API that the manual documents."""
