"""Modules that explore: action distributions, augmentations and intrinsic rewards."""
