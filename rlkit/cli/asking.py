"""`rlkit ask`."""


def ask() -> None:
    raise NotImplementedError
