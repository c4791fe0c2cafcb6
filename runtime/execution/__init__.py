"""Loads plans, and runs their steps."""
