"""What the offline agents share: a data set in the replay, and the step at which they go online."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

from rlkit.agent import OffPolicyAgent, OffPolicyOptions, Slot
from rlkit.common.errors import ConfigError
from rlkit.common.options import Natural, Scheduled, Widths, check_value
from rlkit.common.transitions import Transitions
from rlkit.xploit.storage import Replay, UniformReplay
from rlkit_offline.catalog import check_id
from rlkit_offline.reading import read_episodes
from rlkit_offline.specs import env_of

#: An env id that starts so names a data set, and stands for the env that the data came from.
FROM_DATA = "minari/"


class OfflineOptions(OffPolicyOptions):
    dataset: str | None = None  # a Minari id
    offline_steps: Natural | None = None  # the step at which it goes online; None is never
    learning_starts: Natural = 0
    lr: Scheduled = 3e-4
    hidden: Widths = (256, 256)


class OfflineAgent(OffPolicyAgent):
    """Learns from `dataset`, one update a step, and after `offline_steps` from the env too.

    Without `env`, or with "minari/ID", it takes the env that the data set names. The data is read
    by the first `train`, so an agent that only acts or exports does not need it.
    """

    Options: type[OfflineOptions] = OfflineOptions
    options: OfflineOptions
    shares_updates = True
    slots = OffPolicyAgent.slots | {"storage": Slot(Replay, lambda _: UniformReplay(4_000_000))}

    def __init__(self, env: Any = None, eval_env: Any = None, **settings: Any) -> None:
        if env is None and settings.get("dataset") is None:
            raise _no_dataset(self)
        if env is None:
            env = FROM_DATA + check_value("dataset", settings["dataset"], str)
        env, settings = _resolved(env, settings)
        super().__init__(env, eval_env, **settings)

    @property
    def offline(self) -> bool:
        limit = self.options.offline_steps
        return limit is None or self.steps < limit

    def go_online(self) -> Self:
        """Sets `offline_steps` to the present step, in the run folder too. All else stays."""
        if self.offline:
            before, self.options = self.options, replace(self.options, offline_steps=self.steps)
            try:
                self.check_options()
                if self.run_dir is not None and self.steps:
                    self.save(self.run_dir)
            except BaseException:
                self.options = before
                raise
        return self

    def finetune(self, env: Any = None, **changes: Any) -> Self:
        env, changes = _resolved(env, changes)
        return super().finetune(env, **{"offline_steps": self.options.offline_steps} | changes)

    def check_options(self) -> None:
        super().check_options()
        if self.options.dataset is None:
            raise _no_dataset(self)
        check_id(self.options.dataset)
        if self.options.learning_starts:
            raise ConfigError(
                f"learning_starts is a warm-up with random actions, but {type(self).__name__} "
                "starts from a data set. Leave it out."
            )

    def prior_experience(self) -> Iterator[Transitions]:
        return read_episodes(str(self.options.dataset), self.observation_space, self.action_space)


def _resolved(env: Any, settings: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Puts the real env in place of "minari/ID", so that checkpoints do not need the data set."""
    if not (isinstance(env, str) and env.startswith(FROM_DATA)):
        return env, settings
    dataset = env.removeprefix(FROM_DATA)
    env, kwargs, wrappers = env_of(dataset)
    if isinstance(given := settings.get("env_kwargs") or {}, dict):
        given = kwargs | given
    outer = settings.get("wrappers") or ()
    wrappers += outer if isinstance(outer, list | tuple) else [outer]
    return env, {"dataset": dataset} | settings | {"env_kwargs": given, "wrappers": wrappers}


def _no_dataset(agent: OfflineAgent) -> ConfigError:
    return ConfigError(
        f"{type(agent).__name__} learns from a data set, but was given none. Give dataset, a "
        "Minari id such as 'pendulum/mixed-v0'."
    )
