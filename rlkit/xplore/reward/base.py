"""What every intrinsic reward is."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

import numpy as np
from torch import nn

from rlkit.common.errors import ConfigError, SpaceError, TrainingError
from rlkit.common.internal import internal
from rlkit.common.module import Clock, Context, Module
from rlkit.common.moments import RunningMoments
from rlkit.common.network import seeded, to_tensors
from rlkit.common.options import Scheduled
from rlkit.common.schedules import value_at
from rlkit.common.seeding import derive_seed
from rlkit.common.transitions import Transitions
from rlkit.kernels.mlp import Mlp
from rlkit.xplore.reward.observations import Observations

Normalization = Literal["rms", "standard", "none"]
Part = TypeVar("Part")
_HORIZON = 10_000  # rows that the statistics look back over: a model's errors shrink as it learns


@dataclass_transform(kw_only_default=True, eq_default=False)
class _Declared(Module):
    """Makes a subclass's annotated attributes its options, beside those that it inherits."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        inherited = getattr(cls, "__dataclass_fields__", {})
        redefaulted = {name: field.type for name, field in inherited.items() if name in vars(cls)}
        cls.__annotations__ = redefaulted | cls.__annotations__
        dataclass(kw_only=True, eq=False, repr=False)(cls)
        super().__init_subclass__(**kwargs)


class IntrinsicReward(_Declared):
    """A bonus for reaching `next_obs`, which an agent adds to the environment's reward.

    A subclass gives `measure`, and if it needs them `setup`, `record` and `learn`. Whatever it
    passes to `keep` is saved and restored.

    Args:
        weight: Multiplies the normalised bonus. A schedule makes it decay.
        normalize: "rms" divides by the recent bonuses' root mean square. "standard" subtracts
            their mean and divides by their standard deviation.
    """

    kind: ClassVar[str] = "reward"
    note_width = 0  # how many values `watch` notes for each row

    weight: Scheduled = 0.01
    normalize: Normalization = "rms"

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        """The raw bonus (N,). It must change nothing."""
        raise NotImplementedError

    def record(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        """Adds new rows to any memory, and returns their raw bonus and their notes."""
        notes = np.zeros((len(rows), 0), np.float32)
        return self.measure(rows, notes), notes

    def learn(self, rows: Transitions) -> None:
        """Trains the networks, if any learn, for one pass over the rows."""

    def watch(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        """The bonus (N,) and the notes (N, note_width) of rows that were just collected.

        Every row must come here once, and each environment's in time order.
        """
        if not len(rows):
            return np.zeros(0, np.float32), np.zeros((0, self.note_width), np.float32)
        if self.context.clock is None:
            self.clock.steps += len(rows)
        raw, notes = self.record(rows)
        self._check(raw, len(rows))
        self._moments.count = min(self._moments.count, _HORIZON)
        self._moments.update(raw)
        return self._finish(raw), notes.astype(np.float32, copy=False)

    def bonus(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        """Today's bonus (N,) for old rows, in any order, given what `watch` noted for them."""
        raw = self.measure(rows, notes) if len(rows) else np.zeros(0, np.float32)
        self._check(raw, len(rows))
        return self._finish(raw)

    def bind(self, context: Context) -> Self:
        before = dict(vars(self))
        self.networks = nn.ModuleDict()
        self.clock = context.clock or Clock()
        self._parts: dict[str, Any] = {}
        self._moments = self.keep("moments", RunningMoments())
        try:
            with seeded(context.seed):
                super().bind(context)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise
        return self

    def keep(self, name: str, part: Part) -> Part:
        """Makes a network, an unbuilt reward or anything with a `state_dict` part of this one."""
        if isinstance(part, IntrinsicReward):
            part.bind(replace(self.context, seed=derive_seed(self.context.seed, name)))
            self.networks[name] = part.networks
        elif isinstance(part, nn.Module):
            # In training mode, dropout would draw from the global generator.
            self.networks[name] = part.to(self.context.device).eval()
        self._parts[name] = part
        return part

    @internal
    def learned(self) -> dict[str, Any]:
        """A copy of its weights and its observations' statistics, which can go to another agent."""
        found = {}
        for name, part in self._parts.items():
            if isinstance(part, IntrinsicReward):
                found[name] = part.learned()
            elif isinstance(part, nn.Module | Observations):
                found[name] = copy.deepcopy(part.state_dict())
        return found

    @internal
    def load_learned(self, learned: Mapping[str, Any]) -> None:
        for name, state in learned.items():
            part = self._parts[name]
            load = part.load_learned if isinstance(part, IntrinsicReward) else part.load_state_dict
            load(state)

    @internal
    def check_spaces(self, context: Context) -> None:
        """For one that is built: refuses spaces that what it has learned does not fit."""
        own = self.context
        if not (own.obs.same_layout(context.obs) and own.action.same_layout(context.action)):
            raise SpaceError(
                f"This {type(self).__name__} was built for {own.obs} → {own.action}, but the agent "
                f"has {context.obs} → {context.action}. Give a new one."
            )

    def state_dict(self) -> dict[str, Any]:
        parts = {name: dict(part.state_dict()) for name, part in self._parts.items()}
        return super().state_dict() | {"steps": self.clock.steps, "parts": parts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if self.context.clock is None:
            self.clock.steps = int(state["steps"])
        for name, part in self._parts.items():
            saved = state["parts"][name]
            part.load_state_dict(to_tensors(saved) if isinstance(part, nn.Module) else saved)

    def metrics(self) -> dict[str, float]:
        raw = float(self._moments.mean)
        return {
            "bonus": float(self._finish(np.array(raw))),
            "raw_bonus": raw,
            "bonus_weight": value_at(self.weight, self.clock.steps),
        }

    def native_pieces(self) -> dict[str, str | None]:
        faults = [m.why_not_native() for m in self.networks.modules() if isinstance(m, Mlp)]
        return {"mlp": next(filter(None, faults), None)} if faults else {}

    def _check(self, raw: Any, rows: int) -> None:
        name = type(self).__name__
        if not isinstance(raw, np.ndarray) or raw.shape != (rows,):
            raise ConfigError(
                f"{name} must give a NumPy array with one bonus for each of {rows} rows, but gave "
                f"a {type(raw).__name__} of shape {tuple(np.shape(raw))}."
            )
        if not np.isfinite(raw).all():
            raise TrainingError(
                f"{name} gave a bonus that is not finite. If its networks have diverged, lower its "
                "own lr."
            )

    def _finish(self, raw: np.ndarray) -> np.ndarray:
        mean, spread = float(self._moments.mean), math.sqrt(self._moments.var)
        if self.normalize == "rms":
            raw = raw / (math.hypot(mean, spread) or 1)
        elif self.normalize == "standard":  # the floor keeps rounding errors from being blown up
            raw = (raw - mean) / (max(spread, abs(mean) / 1000) or 1)
        return np.asarray(value_at(self.weight, self.clock.steps) * raw, np.float32)
