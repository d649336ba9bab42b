"""`fedvec inspect`."""


def command() -> None:
    raise NotImplementedError
