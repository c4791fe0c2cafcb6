"""Profiles, and how a run collects one."""
