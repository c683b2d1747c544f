"""One environment's current episode, and how to get back to it from a checkpoint."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np

from rlkit.env.layers import is_replayable, layers
from rlkit.env.masks import MaskFromMethod, mask_method
from rlkit.rollout import env_state
from rlkit.rollout.env_state import get_generator, get_state, set_generator, set_state
from rlkit.rollout.plain import from_plain, to_plain
from rlkit.rollout.reader import Reader, read_reset

#: An observation and its mask, frozen.
Sight = tuple[bytes, bytes]


class NotResumedError(Exception):
    """Says why a saved episode cannot be taken up."""


class Player:
    """An env with the totals of its episode and, if it is to be replayed, the actions."""

    def __init__(self, env: gym.Env, index: int, reader: Reader) -> None:
        if reader.actions.mask_width and mask_method(layers(env)):
            env = MaskFromMethod(env)
        self.env, self.index, self._reader = env, index, reader
        self.total, self.length = 0.0, 0
        *self._wrappers, self._core = layers(env)
        self._kinds = [type(layer).__name__ for layer in layers(env)]
        self._lasting = [layer for layer in self._wrappers if env_state.outlasts_reset(layer)]
        self.saves_itself = env_state.has_state_dict(self._core)
        self._replays = not self.saves_itself and is_replayable(env)
        self._keeps_world = env_state.keeps_world(self._core)
        self.actions: deque[Any] = deque(maxlen=env_state.REPLAY_LIMIT if self._replays else 0)
        self._origin: tuple[int | None, Any, list[Any]] | None = None

    def reset(self, seed: int | None = None) -> Sight:
        self.total, self.length = 0.0, 0
        if self._replays:
            self.actions.clear()
            generator = get_generator(self._core) if seed is None else None
            self._origin = seed, generator, list(map(get_state, self._lasting))
            if self._keeps_world:
                env_state.renew_world(self._core)
        obs, info = read_reset(self.env.reset() if seed is None else self.env.reset(seed=seed))
        return self._reader.freeze(obs), self._reader.freeze_mask(info)

    def save(self, sight: Sight) -> dict[str, Any]:
        saved: dict[str, Any] = {
            "kinds": list(self._kinds),
            "sight": [np.frombuffer(part, np.uint8).copy() for part in sight if part],
            "total": self.total,
            "length": self.length,
            "wrappers": [
                get_state(layer) if self.saves_itself or layer in self._lasting else None
                for layer in self._wrappers
            ],
            "fingerprints": [env_state.fingerprint(layer) for layer in self._wrappers],
        }
        if self.saves_itself:
            saved["state"] = get_state(self._core)
            saved["generator"] = to_plain(get_generator(self._core))
        elif self._origin is not None and len(self.actions) == self.length:
            seed, generator, lasting = self._origin
            actions = self._reader.actions.stack(list(self.actions)) if self.actions else []
            saved["origin"] = {"seed": seed, "generator": to_plain(generator), "lasting": lasting}
            saved["actions"] = actions
        return saved

    def resume(self, saved: Mapping[str, Any], seed: int) -> Sight:
        """Returns to the saved step, or raises NotResumedError and awaits a reset."""
        if not saved:
            raise NotResumedError("its actor had been lost when the run was saved")
        if saved.get("kinds") != self._kinds:
            raise NotResumedError("it is not the env that was saved, or has other wrappers")
        try:
            obs, *mask = (part.tobytes() for part in saved["sight"])
            sight = obs, b"".join(mask)
            if self.saves_itself and "state" in saved:
                self._load(saved, sight, seed)
            elif not self._replays:
                raise NotResumedError(env_state.UNKNOWN)
            elif "actions" not in saved:
                raise NotResumedError(env_state.TOO_LONG)
            elif self._replay(saved) != sight:
                raise NotResumedError(env_state.DIVERGED)
            self.doubts(saved)  # which can then be asked for safely
            self.total, self.length = float(saved["total"]), int(saved["length"])
        except Exception as error:
            self._keep_statistics(saved)
            if isinstance(error, NotResumedError):
                raise
            raise NotResumedError(f"restoring it raised {type(error).__name__}: {error}") from error
        return sight

    def doubts(self, saved: Mapping[str, Any]) -> set[str]:
        """After `resume`, the wrappers that hold other data than they did when saved."""
        pairs = zip(self._wrappers, saved["fingerprints"], strict=True)
        return {type(layer).__name__ for layer, was in pairs if env_state.fingerprint(layer) != was}

    def _load(self, saved: Mapping[str, Any], sight: Sight, seed: int) -> None:
        if list(map(len, self.reset(seed))) != list(map(len, sight)):
            raise NotResumedError("its observations or masks have changed in size")
        if "generator" in saved:  # a native pool has none
            set_generator(self._core, from_plain(saved["generator"]))
        set_state(self._core, saved["state"])
        for layer, state in zip(self._wrappers, saved["wrappers"], strict=True):
            set_state(layer, state)

    def _replay(self, saved: Mapping[str, Any]) -> Sight:
        origin, reader = saved["origin"], self._reader
        for layer, state in zip(self._lasting, origin["lasting"], strict=True):
            set_state(layer, state)
        if origin["seed"] is None:
            set_generator(self._core, from_plain(origin["generator"]))
        sight = self.reset(origin["seed"])
        given = [leaf.copy() for leaf in saved["actions"]]
        for step in range(saved["length"]):
            self.actions.append(reader.actions.row(saved["actions"], step))
            obs, _, terminated, truncated, info = self.env.step(reader.actions.row(given, step))
            if terminated or truncated:
                raise NotResumedError("replaying its actions ended the episode early")
            sight = reader.freeze(obs), reader.freeze_mask(info)
        return sight

    def _keep_statistics(self, saved: Mapping[str, Any]) -> None:
        """A new episode can still be normalised as the old ones were."""
        for place, layer in enumerate(self._wrappers):
            if layer in self._lasting:
                with suppress(Exception):  # the caller already warns that this env starts anew
                    set_state(layer, saved["wrappers"][place])
