"""Device-specific code: int8 and Numba kernels for CPUs, and graphs and compilation for CUDA."""
