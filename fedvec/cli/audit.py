"""`fedvec audit`."""


def command() -> None:
    raise NotImplementedError
