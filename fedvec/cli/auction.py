"""`fedvec auction`."""


def command() -> None:
    raise NotImplementedError
