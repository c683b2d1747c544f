"""Records a fixed policy's episodes as a Minari data set."""

from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import minari
import numpy as np

from rlkit.agent import Agent
from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec, Leaves
from rlkit.common.errors import ConfigError, EnvError, SpaceError
from rlkit.common.options import Count, Natural, check_value
from rlkit.common.seeding import derive_seed
from rlkit.deploy import DeployedPolicy
from rlkit.env import EnvSource
from rlkit.rollout import Collector
from rlkit_offline.catalog import open_dataset
from rlkit_offline.episodes import Episodes
from rlkit_offline.specs import spec_of
from rlkit_offline.writing import Writer

Act = Callable[[Leaves, np.ndarray | None, np.ndarray], Leaves]
_LONGEST_EPISODE = 100_000


def record(
    policy: Agent | DeployedPolicy | Callable[[Any], Any] | str,
    dataset: str,
    episodes: int = 100,
    *,
    env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Any = (),
    deterministic: bool | None = None,
    seed: int = 1,
) -> minari.MinariDataset:
    """Plays `episodes` episodes into a new data set, which appears only once it is complete.

    Args:
        policy: An agent, an exported policy, a function from observation to action, or "random".
        env: By default, a new copy of the env of the agent or the exported policy.
        deterministic: As in `act`. With False, an agent samples from its own generator.
        seed: For the env, and for a random or exported policy.
    """
    episodes = check_value("episodes", episodes, Count)
    seed = derive_seed(check_value("seed", seed, Natural), "recording")
    deterministic = check_value("deterministic", deterministic, bool | None)
    with closing(_source(policy, env, env_kwargs, wrappers)) as source:
        if source.num_envs > 1:
            raise ConfigError(f"record plays one env, but got {source.num_envs}. Give just one.")
        obs, action = Codec(source.observation_space), ActionCodec(source.action_space)
        act = _player(policy, source, deterministic, seed)
        with closing(Writer(dataset, obs, action)) as writer:
            if writer.existing() is not None:
                raise writer.taken()
            name = policy if isinstance(policy, str) else type(policy).__name__
            writer.notes = {"algorithm_name": name, "env_spec": spec_of(source.to_json())}
            _play(act, source, episodes, seed, writer)
            writer.publish()
    return open_dataset(dataset)


def _play(act: Act, source: EnvSource, episodes: int, seed: int, writer: Writer) -> None:
    unfinished = Episodes()
    with closing(Collector(source, seed=seed)) as collector:
        for _ in range(episodes):
            for _ in range(_LONGEST_EPISODE):
                if ended := list(unfinished.add(collector.collect(lambda *x: (act(*x), {})))):
                    writer.add(*ended)
                    break
            else:
                raise EnvError(
                    f"An episode of {source.name} has not ended in {_LONGEST_EPISODE:,} steps. "
                    "Wrap the env in a TimeLimit."
                )


def _source(policy: Any, env: Any, env_kwargs: Any, wrappers: Any) -> EnvSource:
    if env is not None:
        return EnvSource(env, env_kwargs=env_kwargs, wrappers=wrappers)
    if env_kwargs or wrappers:
        raise ConfigError("env_kwargs and wrappers apply to an env given here. Give env too.")
    recipe = policy.env_recipe if isinstance(policy, Agent) else None
    if isinstance(policy, DeployedPolicy) and policy.description.env:
        recipe = policy.description.env["recipe"]
    if recipe is None:
        raise ConfigError(f"The policy {policy!r} has no env that can be made again. Give env.")
    return EnvSource.from_json(recipe, num_envs=1)


def _player(policy: Any, source: EnvSource, deterministic: bool | None, seed: int) -> Act:
    obs, action = Codec(source.observation_space), ActionCodec(source.action_space)
    if isinstance(policy, Agent | DeployedPolicy):
        source.check_fit(Codec(policy.observation_space), ActionCodec(policy.action_space))
        player = policy.fork(seed) if isinstance(policy, DeployedPolicy) else policy
        how = {} if deterministic is None else {"deterministic": deterministic}
        return lambda seen, mask, first: action.batch(
            player.act(obs.rows(seen), first=first, mask=mask, **how), 1
        )
    if deterministic is not None:
        raise ConfigError("deterministic is for an agent or an exported policy. Leave it out.")
    if policy == "random":
        rng = np.random.default_rng(seed)
        return lambda seen, mask, first: action.decode(action.uniform(rng, 1, mask))
    if not callable(policy):
        raise ConfigError(
            f"{policy!r} is not a policy. Give an agent, an exported policy, a function or "
            "'random'. To open a path, use rlkit.load or rlkit.deploy.load."
        )

    def call(seen: Leaves, mask: np.ndarray | None, first: np.ndarray) -> Leaves:
        chosen = action.stack([policy(obs.row([leaf.copy() for leaf in seen], 0))])
        if fault := action.find_fault(chosen):
            raise SpaceError(f"The policy's {fault[1]}. Have it return an action of the env.")
        return chosen

    return call
