"""A new agent that starts from what another has learned."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from torch import Tensor, nn

from rlkit.agent.core import installing
from rlkit.agent.core.envs import Envs
from rlkit.agent.core.options import check_saving, has_folder
from rlkit.agent.core.placement import moved
from rlkit.agent.parts.target import Target
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.slots import PLACEMENT

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent

A = TypeVar("A", bound="Agent")
_OF_THE_ENV = ("eval_env", "num_envs", "env_kwargs", "wrappers")
_BODY = ("backbone", "encoder", "planner")
#: The settings that the trained weights depend on.
_FIXED = ("encoder", "planner", "policy", "hidden", "activation", "normalize_obs")


@dataclass(frozen=True)
class Inheritance:
    """What a fine-tuned agent has at step 0, besides its modules' weights."""

    statistics: Mapping[str, Any]  # of observations
    reward_moments: Mapping[str, Any] | None
    weights: Mapping[str, Tensor]  # the algorithm's own: SAC's temperature, DAAC's extra head

    def give_to(self, agent: "Agent") -> None:
        agent.actor.inputs.load_statistics(self.statistics)
        if agent._reward_scale and self.reward_moments:
            agent._reward_scale.moments.load_state_dict(self.reward_moments)
        own = _own_weights(agent)
        for name in own.keys() & self.weights.keys():
            if own[name].shape != self.weights[name].shape:
                raise ConfigError(
                    f"{name} was trained with shape {tuple(self.weights[name].shape)}, but would "
                    f"now have {tuple(own[name].shape)}. Keep the options that size it."
                )
            own[name].copy_(self.weights[name])
        for part in agent._learners().values():
            if isinstance(part, Target):
                part.follow(1.0)


def finetune(source: A, env: Any, changes: Mapping[str, Any]) -> A:
    """See `Agent.finetune`."""
    _check(source, changes)
    how = {name: changes[name] for name in _OF_THE_ENV if name in changes}
    envs = _envs(source, env, how)
    arguments = _settings(source, changes)
    agent = type(source)(envs, **{k: v for k, v in arguments.items() if k not in how})
    if source.backbone and agent.backbone.weights != source.backbone.weights:
        raise ConfigError(f"The networks were trained on {source.backbone}. Keep that model.")
    same_values = agent.pretraining == source.pretraining and (
        agent.options.normalize_reward == source.options.normalize_reward
    )
    _copy_heads(agent, source, critics=same_values, noise="distribution" not in changes)
    scale, weights = source._reward_scale, _own_weights(source) if same_values else {}
    agent._inheritance = Inheritance(
        source.actor.inputs.statistics(),
        scale.moments.state_dict() if scale and same_values else None,
        {name: tensor.clone() for name, tensor in weights.items()},
    )
    installing.begin(agent, agent._assembly.starting_here())
    return agent


def _own_weights(agent: "Agent") -> dict[str, Tensor]:
    """Those that `setup` has made beside the actor's, apart from targets."""
    tensors = {}
    for name, part in agent._learners().items():
        if isinstance(part, nn.Parameter):
            tensors[name] = part.detach()
        elif isinstance(part, nn.Module) and not isinstance(part, Target):
            tensors.update(
                {} if name in agent._not_inherited else part.state_dict(prefix=f"{name}.")
            )
    return {name: tensor for name, tensor in tensors.items() if isinstance(tensor, Tensor)}


def _check(source: "Agent", changes: Mapping[str, Any]) -> None:
    for name in filter(changes.__contains__, _FIXED):
        given = tuple(changes[name]) if isinstance(changes[name], list) else changes[name]
        if given != getattr(source.options, name, ...):
            raise ConfigError(
                f"Fine-tuning starts from the networks as they were trained, so {name} cannot "
                "change. Leave it out."
            )
    check_saving(changes)


def _settings(source: "Agent", changes: Mapping[str, Any]) -> dict[str, Any]:
    """The source's arguments, with the changes. A built encoder or planner brings its weights."""
    modules = {s: m for s, m in source._assembly.modules.items() if s not in ("reward", "logger")}
    settings = {name: getattr(source.options, name) for name in source._explicit}
    settings = moved(settings, {name: changes[name] for name in PLACEMENT if name in changes})
    if not has_folder(changes):
        settings.pop("save_every", None)
    if changes.get("eval_every", ...) is None:
        settings.pop("num_eval_episodes", None)
    settings |= {"seed": source.seed, "device": source.device}
    settings |= {slot: None for slot, kind in source.slots.items() if kind.optional}
    settings |= {slot: m if slot in _BODY else m.fresh() for slot, m in modules.items()}
    for name, given in changes.items():
        if name in modules and isinstance(given, Mapping) and "name" not in given:
            given = type(modules[name])(**modules[name].config | given)
        settings[name] = given
    return settings


def _envs(source: "Agent", env: Any, how: dict[str, Any]) -> Envs:
    old = source._envs
    if env is None or old.is_named(env):
        new = old.twin(**how)
    else:
        others = {"env_kwargs": how.get("env_kwargs"), "wrappers": how.get("wrappers", ())}
        new = Envs.make(env, how.get("eval_env"), old.num_envs, how.get("num_envs"), **others)
    if not (new.obs.same_layout(old.obs) and new.action.same_layout(old.action)):
        raise SpaceError(
            f"The agent was trained on {old.obs} → {old.action}, but {new.name} has {new.obs} → "
            f"{new.action}. Fine-tune on an env with the same spaces."
        )
    return new


def _copy_heads(agent: "Agent", source: "Agent", critics: bool, noise: bool) -> None:
    """Without `noise`, a distribution's σ stays where its options put it."""
    own, theirs = agent.actor.state_dict(), source.actor.state_dict()
    if any(t.shape != own.get(name, t).shape for name, t in theirs.items()) or (
        {name for name in own.keys() ^ theirs.keys() if not name.endswith("log_std")}
    ):
        raise ConfigError(
            f"The trained policy's output suits {type(source.distribution).__name__}, and not "
            f"{type(agent.distribution).__name__}. Keep the distribution that it was trained with."
        )
    for name in own.keys() & theirs.keys():
        is_critic, is_noise = name.startswith("policy.critic."), name.endswith("log_std")
        wanted = (critics or not is_critic) and (noise or not is_noise)
        if wanted and name.startswith(("policy.", "distribution.")):
            own[name].copy_(theirs[name])
