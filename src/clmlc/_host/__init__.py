"""The host backend, which runs in NumPy the regions that cannot be kernels."""
