"""Modules that exploit experience: encoders, planners, policies, storages and schedulers."""
