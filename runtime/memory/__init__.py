"""Device memory: where tensors and weights lie."""
