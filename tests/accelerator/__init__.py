"""Tests of the CUDA code paths, on a GPU or a simulated device."""
