"""A new agent that starts from what another has learned."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from torch import nn

from rlkit.common.errors import ConfigError
from rlkit.env.recipe import names_recipe

if TYPE_CHECKING:
    from rlkit.agent.base import Agent

A = TypeVar("A", bound="Agent")
_LEARNED = ("encoder", "planner", "policy", "distribution")
_OF_THE_ENV = ("eval_env", "num_envs", "env_kwargs", "wrappers")


def finetune(source: A, env: Any, changes: Mapping[str, Any]) -> A:
    """See `Agent.finetune`."""
    modules = source._assembly.modules
    arguments: dict[str, Any] = {name: getattr(source.options, name) for name in source._explicit}
    arguments |= {slot: None for slot, kind in source.slots.items() if kind.optional}
    # A built encoder or planner is copied with its weights.
    arguments |= {s: m if s in _LEARNED[:2] else m.fresh() for s, m in modules.items()}
    arguments |= {"reward": None, "seed": source.seed, "device": source.device}
    if not (changes.get("run_dir") or changes.get("tag")):
        arguments.pop("save_every", None)
    for slot in set(changes) & set(_LEARNED[:3]):
        raise ConfigError(
            f"Fine-tuning starts from the {slot} that was trained, so it cannot be given another. "
            f"Call set({slot}=...) on the result to replace it."
        )
    for slot, given in changes.items():  # options alone are for the module that the source has
        if isinstance(given, Mapping) and "name" not in given and slot in modules:
            changes = {**changes, slot: type(modules[slot])(**modules[slot].config | given)}
    env, sizes = _env(source, env, changes)
    agent = type(source)(env, **arguments | sizes | dict(changes))
    _inherit(agent, source)
    return agent


def _env(source: "Agent", env: Any, changes: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The new agent's env, and what else it needs to be like the source's."""
    given = [name for name in _OF_THE_ENV if name in changes]
    if env is None and given:
        raise ConfigError(f"{given[0]} applies to an env given here. Pass env too.")
    if env is None or (not given and names_recipe(env, source._envs.to_json()["train"])):
        return source._envs.twin(), {}
    return env, {"num_envs": source.num_envs} if isinstance(env, str) else {}


def _inherit(agent: "Agent", source: "Agent") -> None:
    """Copies all that acts. A critic's heads valued another reward, so they stay as new."""
    if set(source.actor.inputs.moments) != set(agent.actor.inputs.moments):
        raise ConfigError(
            f"The networks were trained with normalize_obs={source.options.normalize_obs}, and "
            "would misread other inputs. Leave that option as it was."
        )
    agent.actor.inputs.load_statistics(source.actor.inputs.statistics())
    _copy(agent.policy, source.policy, skipping="critic.")
    if type(agent.distribution) is type(source.distribution):
        _copy(agent.distribution, source.distribution)
    agent._begin(agent._assembly.starting_here(), agent.actor.inputs.statistics())


def _copy(network: nn.Module, source: nn.Module, skipping: str | tuple[()] = ()) -> None:
    own, theirs = network.state_dict(), source.state_dict()
    if {name: t.shape for name, t in own.items()} != {name: t.shape for name, t in theirs.items()}:
        raise ConfigError(
            f"{type(source).__name__} was trained with other sizes than these options give, so its "
            "weights do not fit. Leave `hidden` as it was."
        )
    network.load_state_dict(own | {k: t for k, t in theirs.items() if not k.startswith(skipping)})
