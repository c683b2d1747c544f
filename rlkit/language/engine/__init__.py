"""Runs a transformers model for many requests at once, over one cache of their prefixes."""
