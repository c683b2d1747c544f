"""The places in an agent that take a module."""

SLOTS = (
    "backbone",
    "encoder",
    "planner",
    "policy",
    "storage",
    "scheduler",
    "distribution",
    "augmentation",
    "reward",
    "logger",
)
