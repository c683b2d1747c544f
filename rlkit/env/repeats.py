"""Training envs that play each start several times in a row, so that episodes can be compared."""

import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym

from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError
from rlkit.common.seeding import derive_seed
from rlkit.env.layers import EPISODIC_LIFE
from rlkit.env.makers import Maker
from rlkit.env.normalizers import OBSERVATION
from rlkit.env.source import EnvSource
from rlkit.env.wrappers import Wrapping


class RepeatStarts(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Gives `times` resets in a row the same seed. A reset with a seed begins a new series."""

    def __init__(self, env: gym.Env, times: int) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, times=times)
        gym.Wrapper.__init__(self, env)
        if env.metadata.get(EPISODIC_LIFE):
            raise ConfigError(
                "A lost life ends an episode of this env, and the next does not begin at the "
                "same start. Turn that off with env_kwargs={'episodic_life': False}."
            )
        self.times, self._codec = times, Codec(env.observation_space)
        self._seed = self._resets = self._checksum = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._seed, self._resets = seed, 0
        start, repeat = divmod(self._resets, self.times)
        obs, info = self.env.reset(seed=derive_seed(self._seed, "start", start), options=options)
        checksum = zlib.crc32(b"".join(leaf.tobytes() for leaf in self._codec.stack([obs])))
        if repeat and checksum != self._checksum:
            raise ConfigError(
                "The same seed gave another first observation, so a group's episodes cannot "
                "share their start. Have reset draw only from self.np_random, or use PPO."
            )
        self._resets, self._checksum = self._resets + 1, checksum
        return obs, info

    def state_dict(self) -> dict[str, int]:
        return {"seed": self._seed, "resets": self._resets, "checksum": self._checksum}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self._seed, self._resets = int(state["seed"]), int(state["resets"])
        self._checksum = int(state["checksum"])


class RepeatingSource(EnvSource):
    """A collector's view of `source`, in which each env is wrapped. Evaluation does without it."""

    def __init__(self, source: EnvSource, times: int) -> None:
        if source.vector is not None:
            raise ConfigError(
                f"{source.name} is a vector env, which resets its envs itself, so their starts "
                "cannot be repeated. Pass an id, or a function that makes one env."
            )
        if OBSERVATION in source.normalizers:
            raise ConfigError(
                f"{source.name} is wrapped in {OBSERVATION}, under which no start looks the same "
                "twice. Leave it out, and set normalize_obs=True."
            )
        vars(self).update(vars(source), make_pool=None)
        self._source, self._wrap = source, Wrapping(None, RepeatStarts, {"times": times})

    def take(self) -> list[gym.Env]:
        return [self._wrap(env) for env in self._source.take()]

    def makers(self) -> list[Maker] | None:
        makers = self._source.makers()
        return makers and [replace(m, wrappers=(*m.wrappers, self._wrap)) for m in makers]
