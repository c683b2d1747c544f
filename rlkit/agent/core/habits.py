"""Answers to habits from other libraries that would otherwise fail obscurely, or do nothing."""

from collections.abc import Collection, Mapping
from typing import Any, NoReturn

from rlkit.common.errors import ConfigError

# What Stable-Baselines3, CleanRL and RLLTE call the same things.
_RENAMED = {
    "learning_rate": "lr",
    "discount": "gamma",
    "log_interval": "log_every",
    "n_envs": "num_envs",
    "n_epochs": "num_epochs",
    "update_epochs": "num_epochs",
    "clip_coef": "clip_range",
    "train_freq": "train_every",
    "target_update_interval": "target_every",
    "num_init_steps": "learning_starts",
    "net_arch": "hidden",
    "hidden_dim": "hidden",
    "activation_fn": "activation",
    "exploration_fraction": "epsilon",
    "exploration_initial_eps": "epsilon",
    "exploration_final_eps": "epsilon",
    "policy_delay": "policy_every",
    "target_policy_noise": "target_noise",
}
_SIZE = (
    "Give the storage its size: storage=UniformReplay(capacity=...), or as a setting, "
    "storage.capacity=..."
)
_BUDGET = "Give the number of steps to train(), or as the setting steps."
_STORAGE = "Choose the storage, as in storage={'name': 'hindsight'}."
_SDE = "Choose a distribution for gSDE: 'state_dependent', or for SAC 'squashed_state_dependent'."
#: Their options that are something else here.
ADVICE = {
    "buffer_size": _SIZE,
    "storage_size": _SIZE,
    "replay_buffer_class": _STORAGE,
    "replay_buffer_kwargs": _STORAGE,
    "use_sde": _SDE,
    "sde_sample_freq": _SDE,
    "action_noise": "Choose the distribution, as in {'name': 'normal_noise', 'sigma': 0.1}.",
    "policy_kwargs": "Give hidden=(64, 64), activation='relu' or encoder= to the agent itself.",
    "clip_range_vf": "The value loss is never clipped. Leave it out.",
    "total_timesteps": _BUDGET,
    "n_timesteps": _BUDGET,
    "tensorboard_log": "Give run_dir=... and logger='tensorboard'.",
    "verbose": "Leave it out: train() shows progress in a terminal, or with progress=True.",
}
_POLICIES = {
    f"{kind}{memory}Policy" for kind in ("Mlp", "Cnn", "MultiInput") for memory in ("", "Lstm")
}


class _NoSuchCallError(ConfigError, AttributeError):
    """An AttributeError too, so that `hasattr` says no."""


class CalledHere:
    """Stands for another library's method or attribute, and says what rlkit's is."""

    def __init__(self, ours: str, *, is_call: bool = True) -> None:
        self.ours, self.brackets = ours, "()" * is_call

    def __set_name__(self, owner: type, name: str) -> None:
        self.theirs = name + self.brackets

    def __get__(self, agent: Any, owner: type) -> NoReturn:
        raise _NoSuchCallError(f"{owner.__name__} has no {self.theirs}. Use {self.ours}.")


def our_name(theirs: str, options: Collection[str]) -> str:
    if theirs == "n_steps":
        return "num_steps" if "num_steps" in options else "n_step"
    return _RENAMED.get(theirs, theirs)


def check_policy_name(owner: str, env: Any, options: Mapping[str, Any]) -> None:
    for given in (env, options.get("policy")):
        if isinstance(given, str) and given in _POLICIES:
            raise ConfigError(
                f"{owner} takes no {given!r}: its encoder follows from the observation space. "
                f"Write {owner}(env)."
            )


def check_assignment(options: Any, name: str) -> None:
    if (ours := our_name(name, vars(options))) in vars(options):
        raise ConfigError(
            f"Assigning agent.{name} would have no effect. Give {ours}= when the agent is made; "
            "lr and some others take a schedule, such as rlkit.Linear(1e-3, 0, steps=100_000)."
        )
