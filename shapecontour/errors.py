"""The one error that a user's mistake raises."""


class InputError(Exception):
    """Input that cannot be used. The message names the file, the cause and the way out."""
