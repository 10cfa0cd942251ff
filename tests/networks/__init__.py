"""Tests of the networks, their shared layers and the CPU kernels."""
