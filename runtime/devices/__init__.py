"""Finds drivers and devices, and describes what each can do."""
