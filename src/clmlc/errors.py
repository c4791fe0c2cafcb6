"""The errors and warnings that a user can cause."""


class Error(Exception):
    """Base of every error that a user can cause. The message names the cause and the remedy."""


class HostFallbackWarning(UserWarning):
    """Part of a model runs on the host."""
