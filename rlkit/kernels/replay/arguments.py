"""How the references check their arguments, as the C++ does."""

import numpy as np

from rlkit.common.errors import StorageError


def as_serials(serials: np.ndarray, start: int, stop: int) -> np.ndarray:
    """`serials` as a vector of int64, each from `start` up to but not including `stop`."""
    serials = as_vector(serials, np.int64)
    if (bad := (serials < start) | (serials >= stop)).any():
        raise StorageError(f"There is no row {serials[bad][0]}: rows are in [{start}, {stop}).")
    return serials


def as_fractions(fractions: np.ndarray) -> np.ndarray:
    fractions = as_vector(fractions, np.float64)
    if not ((fractions >= 0) & (fractions <= 1)).all():
        raise StorageError("Fractions must be from 0 to 1.")
    return fractions


def as_vector(values: np.ndarray, dtype: type) -> np.ndarray:
    vector: np.ndarray = np.asarray(values, dtype)
    if vector.ndim != 1:
        raise StorageError(f"An array must have one axis, but has {vector.ndim}.")
    return vector
