"""Where an agent's work is done: checked, changed for a trained agent, and put in words."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from rlkit.agent.core.options import AgentOptions
from rlkit.common.errors import ConfigError, require
from rlkit.common.options import Natural, check_value
from rlkit.common.slots import FOR_ACTORS


def moved(kept: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """An agent's options with those `given`, and without the old ones that these leave no use."""
    options = {**kept, **given}

    def count(name: str) -> int:
        return check_value(name, options.get(name, 0), Natural)

    def drop(*names: str) -> None:
        for name in set(names) - given.keys():
            options.pop(name, None)

    actors, workers = count("num_actors"), count("num_workers")
    if not actors:
        drop(*FOR_ACTORS)
        if not workers:
            drop("env_timeout")
        if options.get("num_learners", 1) == 1:
            drop("ray_address")
    if "num_inference_workers" not in given and count("num_inference_workers") > actors:
        options["num_inference_workers"] = actors
    if not count("num_inference_workers"):
        drop("inference_device")
    return options


def check_placement(options: AgentOptions, *, trains: bool) -> None:
    """What can be known before Ray starts. A saved agent needs no Ray to be evaluated."""
    if options.ray_address is not None and not options.ray_address.strip():
        raise ConfigError(
            "ray_address is empty. Give 'auto' or 'host:port', or leave it out for a Ray on this "
            "machine."
        )
    device = options.inference_device
    if device in ("auto", "gpu") or (device.startswith("cuda") and device != "cuda"):
        raise ConfigError(
            f"inference_device={device!r} cannot be reserved: Ray must be told the kind of device, "
            "and chooses which one each worker gets. Use 'cpu' or 'cuda'."
        )
    if trains and (options.num_actors or options.ray_address) and not find_spec("ray"):
        require("ray", "ray")  # otherwise Cluster imports it, with settings that it reads then


def in_words(options: AgentOptions) -> dict[str, str]:
    """For each role that has processes of its own, how many and where."""
    on_ray = f"on Ray at {options.ray_address}" if options.ray_address else "on Ray"
    roles = {}
    if options.num_actors:
        roles["actors"] = f"{options.num_actors} {on_ray}"
    if options.num_inference_workers:
        roles["inference"] = f"{options.num_inference_workers} {on_ray}, {options.inference_device}"
    if options.num_workers:
        among = ", divided among the actors" if options.num_actors else ""
        roles["env workers"] = f"{options.num_workers}{among}"
    if options.num_learners > 1:
        roles["learners"] = f"{options.num_learners}, of which this process is one"
    return roles
