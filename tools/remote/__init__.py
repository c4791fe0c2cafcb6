"""Devices in other machines, reached through `adb` or `ssh` and the C runner.

The compiler stays here. `clmlc-run --serve` holds the models there, for as long as a command runs.
"""
