"""The one error type for bad input."""


class UsageError(Exception):
    """A wrong call or unreadable input. The message names the cause in one or two lines."""
