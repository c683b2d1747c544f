"""The places in an agent that take a module, and the options that place its work."""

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
FOR_ACTORS = ("num_inference_workers", "inference_device", "actor_cpus")
#: Where the work is done. A saved agent may be given others.
PLACEMENT = ("num_actors", *FOR_ACTORS, "ray_address", "num_learners", "num_workers", "env_timeout")
