"""`fedvec perturb`."""


def command() -> None:
    raise NotImplementedError
