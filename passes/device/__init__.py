"""The device level: backends, regions, precision and memory scopes."""
