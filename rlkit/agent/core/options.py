"""The options that every agent has."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, dataclass_transform, get_type_hints

from rlkit.agent.core.habits import ADVICE, our_name
from rlkit.common.errors import ConfigError, RlkitWarning, suggest
from rlkit.common.options import (
    Count,
    Fraction,
    Natural,
    NonNegative,
    Positive,
    Range,
    Scheduled,
    Widths,
    check_options,
    declared_options,
)
from rlkit.common.schedules import Schedule
from rlkit.common.slots import FOR_ACTORS, SLOTS
from rlkit.kernels.mlp import Activation

_Processes = Annotated[int, Range(0, 2**16)]


@dataclass_transform(kw_only_default=True, frozen_default=True)
class _Declared:
    """Makes each subclass a frozen dataclass, so that an algorithm only lists its fields.

    A new default for an inherited option needs no annotation.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        annotations = inspect.get_annotations(cls)
        for name, value in list(vars(cls).items()):
            if name in annotations or name.startswith("_") or hasattr(value, "__get__"):
                continue
            inherited = get_type_hints(cls, include_extras=True)
            if name not in inherited:
                raise ConfigError(
                    f"{cls.__name__}.{name} has no type, so it would be no option. Write "
                    f"{name}: {type(value).__name__} = {value!r:.80}. "
                    f"{suggest(name, inherited, most=0)}".rstrip()
                )
            cls.__annotations__ = annotations = annotations | {name: inherited[name]}
        dataclass(frozen=True, kw_only=True)(cls)


class AgentOptions(_Declared):
    """Steps count environment steps, summed over all environments."""

    lr: Scheduled = 1e-3
    gamma: Fraction = 0.99
    batch_size: Count = 256
    hidden: Widths = (64, 64)  # the hidden layers of each of the policy's heads
    activation: Activation = "relu"
    max_grad_norm: Positive | None = None
    adam_eps: Positive = 1e-8
    normalize_obs: bool = False
    normalize_reward: bool = False
    num_workers: _Processes = 0  # processes that step the environments; 0 steps them in this one
    env_timeout: Positive = 60.0  # seconds that a worker may take over one step
    num_actors: _Processes = 0  # Ray actors that share the environments, and act in them
    num_inference_workers: Natural = 0  # that choose the actors' actions, in batches
    inference_device: str = "cpu"  # of the networks that act on Ray
    actor_cpus: NonNegative = 1.0  # that each actor reserves on a cluster
    ray_address: str | None = None  # left out, RAY_ADDRESS or else a Ray of this process's own
    num_learners: Annotated[int, Range(1, 2**16)] = 1  # processes that share each update
    weight_by_duration: bool = False  # makes up for the steps that slow environments do not take
    cuda_graphs: bool = True  # on CUDA, replays the networks' passes in an update
    log_every: Count = 1_000
    eval_every: Count | None = None
    num_eval_episodes: Count = 10  # in each periodic evaluation
    save_every: Count | None = 100_000


#: What every agent takes besides its env, options and modules.
ARGUMENTS = (
    *("eval_env", "num_envs", "env_kwargs", "wrappers"),
    *("seed", "device", "tag", "run_dir", "pretraining"),
)


def parse_options(owner: str, cls: type, given: Mapping[str, Any]) -> Any:
    """An instance of `cls`, or an error that offers the nearest valid name."""
    declared = declared_options(cls)[0]
    known = [*declared, *ARGUMENTS, *SLOTS]
    for name in given:
        if name not in declared:
            hint = ADVICE.get(name) or suggest(our_name(name, declared), known, most=0)
            hint = hint or f"Its options are {', '.join(declared)}."
            raise ConfigError(f"{owner} has no option {name!r:.80}. {hint}")
    options = cls(**check_options(owner, cls, given))
    if "num_eval_episodes" in given and not options.eval_every:
        raise ConfigError("num_eval_episodes is for periodic evaluation. Give eval_every too.")
    if "activation" in given and not options.hidden:
        raise ConfigError("activation is for hidden layers, but hidden is empty. Leave it out.")
    if "env_timeout" in given and not (options.num_workers or options.num_actors):
        raise ConfigError("env_timeout is for worker processes. Give num_workers too.")
    _check_placement(options, given)
    return options


def check_saving(given: Mapping[str, Any]) -> None:
    """`given` are the arguments of a new run."""
    if given.get("save_every") and not has_folder(given):
        raise ConfigError("save_every needs somewhere to save. Give run_dir or tag.")


def has_folder(given: Mapping[str, Any]) -> bool:
    return any(given.get(name) is not None for name in ("run_dir", "tag"))


def warn_of_idling(lr: float | Schedule, done: int, steps: int) -> None:
    """Speaks up if `lr` will be 0 for a part of the `steps` that follow those `done`."""
    if not isinstance(lr, Schedule) or lr.end:
        return
    idle = done + steps - max(lr.steps, done)
    if idle > min(steps // 100, lr.steps // 100):  # not for a budget that is only rounded up
        warnings.warn(
            f"lr's schedule reaches 0 at step {lr.steps:,}, so {idle:,} of these {steps:,} "
            "steps teach nothing. Give it a longer horizon. To go on from a finished run, use "
            "finetune(lr=...) or `rlkit train --from`.",
            RlkitWarning,
            stacklevel=3,
        )


def _check_placement(options: AgentOptions, given: Mapping[str, Any]) -> None:
    for name in FOR_ACTORS:
        if name in given and given[name] != getattr(AgentOptions, name) and not options.num_actors:
            raise ConfigError(f"{name} is for Ray actors. Give num_actors too.")
    if options.ray_address and not options.num_actors and options.num_learners == 1:
        raise ConfigError("ray_address would be ignored. Give num_actors or num_learners too.")
    if options.num_inference_workers > options.num_actors:
        raise ConfigError(
            f"num_inference_workers={options.num_inference_workers} would leave some idle, as "
            f"each of the {options.num_actors} actors uses one. Use fewer, or raise num_actors."
        )
