"""The one door to `rlkit_native`. Each kernel sits beside the reference that defines it."""

from rlkit.kernels.backend import kernels_available, references

__all__ = ["kernels_available", "references"]
