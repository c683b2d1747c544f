"""Modules that explore: action distributions."""
