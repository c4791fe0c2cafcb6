"""Builds programs, and binds their kernels."""
