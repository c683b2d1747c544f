"""`rlkit report`."""


def report() -> None:
    raise NotImplementedError
