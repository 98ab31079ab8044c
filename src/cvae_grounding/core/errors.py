"""The error for bad input."""


class InputError(Exception):
    """A file or option that cannot be used.

    The message names the file, the cause and the remedy. The command line prints it without a
    traceback.
    """
