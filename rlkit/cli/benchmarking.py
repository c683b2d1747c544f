"""`rlkit benchmark`."""


def benchmark() -> None:
    raise NotImplementedError
