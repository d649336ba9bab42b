"""`fedvec compare`."""


def command() -> None:
    raise NotImplementedError
