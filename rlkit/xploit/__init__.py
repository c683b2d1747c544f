"""Modules that exploit experience: encoders, policies and storages."""
