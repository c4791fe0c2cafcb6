"""Imports what cannot be kernels: data-dependent shapes, sequences, strings and control flow."""
