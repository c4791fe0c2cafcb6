"""The two ways in which a remote device stops answering."""

from clmlc.errors import Error


class ConnectionLost(Error):
    """The machine cannot be reached."""


class DriverLost(Error):
    """The runner crashed or hung. Another can be started."""
