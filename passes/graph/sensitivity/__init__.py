"""Finds the ops whose last bit matters."""
