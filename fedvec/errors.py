"""The failures that the command line reports as one message, without a traceback."""


class InputError(ValueError):
    """The user's input is wrong. The message names the key, or the file and line, and the fix."""


class RunError(RuntimeError):
    """The machine or the cluster let a run down. The message says what is still usable."""
