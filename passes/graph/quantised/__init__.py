"""Rewrites for models whose tensors are 8-bit codes."""
