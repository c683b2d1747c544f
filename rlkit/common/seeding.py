"""Seeds for independent streams, so that swapping one module leaves the others' draws alone."""

import zlib

import numpy as np

__all__ = ["derive_seed"]


def derive_seed(seed: int, *purpose: str | int) -> int:
    """A 31-bit seed that depends only on `seed` and on what it is for."""
    key = [zlib.crc32(str(part).encode()) for part in purpose]
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0] >> 1)
