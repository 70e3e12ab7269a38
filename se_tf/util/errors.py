"""The one exception that a user's files or settings can cause."""


class InputError(ValueError):
    """Bad input. Each line of the message names a file or flag, the cause and the remedy."""
