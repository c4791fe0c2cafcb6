"""Drives the compiler: recognise a model, look it up in the cache, and compile it."""
