"""Pure functions of a window, and their numba kernels."""
