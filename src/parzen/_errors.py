"""The library's own warning class."""


class ParzenWarning(UserWarning):
    """Something about the data or the request that the user should know; the result is still valid."""
