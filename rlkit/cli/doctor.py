"""`rlkit doctor`."""


def doctor() -> None:
    raise NotImplementedError
