"""What an exported file says about itself: its spaces, its inputs and outputs, and versions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium import spaces

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec, Leaves, space_from_json, space_to_json
from rlkit.common.errors import ConfigError, ExportError
from rlkit.common.leaf import Leaf
from rlkit.common.version import __version__

FORMAT_VERSION = 2  # added memory; a file without any is still written as 1
METADATA_KEY = "rlkit"
BATCH = "batch"
_STATE, _NEXT_STATE = "state.", "next_state."

#: What a planner carries from one step to the next, by name, with a leading batch axis.
Memory: TypeAlias = dict[str, np.ndarray]


def portable(dtype: np.dtype) -> np.dtype:
    """The dtype in which a leaf enters or leaves the graph: one that TensorRT has too."""
    if dtype.kind == "f":
        return np.dtype(np.float32)
    if dtype in (np.bool_, np.uint8):
        return dtype
    return np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)


@dataclass(frozen=True)
class Port:
    """An input or output of the graph. `shape` leaves out the batch axis."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]

    @classmethod
    def of(cls, leaf: Leaf) -> Self:
        return cls(leaf.key, portable(leaf.dtype), leaf.shape)

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "dtype": self.dtype.name, "shape": [BATCH, *self.shape]}


class Signature:
    """The ports of a policy's graph, and how the values of its spaces pass through them."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        masked: bool,
        memory_shapes: Mapping[str, Sequence[int]],
    ) -> None:
        self.obs, self.action = Codec(observation_space), ActionCodec(action_space)
        self.masked = masked
        self.memory_shapes = {name: tuple(map(int, shape)) for name, shape in memory_shapes.items()}
        if masked and not self.action.mask_width:
            raise ConfigError(
                f"mask=True needs Discrete or MultiDiscrete actions, but they are {self.action}. "
                "Leave it out."
            )
        self.inputs = [Port.of(leaf) for leaf in self.obs.leaves]
        if masked:
            self.inputs.append(Port("mask", np.dtype(bool), (self.action.mask_width,)))
        self.outputs = [Port.of(leaf) for leaf in self.action.leaves]
        if self.memory_shapes:
            self.inputs.append(Port("first", np.dtype(bool), ()))
        for name, shape in self.memory_shapes.items():
            self.inputs.append(Port(_STATE + name, np.dtype(np.float32), shape))
            self.outputs.append(Port(_NEXT_STATE + name, np.dtype(np.float32), shape))

    def feed(
        self, obs: Leaves, mask: np.ndarray | None, first: Any = False, memory: Memory | None = None
    ) -> dict[str, np.ndarray]:
        """A batch as the graph's inputs, by name.

        With no mask, every action is allowed. With no memory, every episode starts here.
        """
        rows, arrays = len(obs[0]), list(obs)
        if self.masked:
            arrays.append(np.ones((rows, self.action.mask_width), bool) if mask is None else mask)
        if self.memory_shapes:
            arrays.append(np.full(rows, first, bool))
        for name, shape in self.memory_shapes.items():
            arrays.append(memory[name] if memory else np.zeros((rows, *shape), np.float32))
        pairs = zip(self.inputs, arrays, strict=True)
        return {port.name: array.astype(port.dtype, copy=False) for port, array in pairs}

    def restore(self, outputs: Sequence[np.ndarray]) -> Leaves:
        """The action among the graph's outputs, in its space's own dtypes."""
        pairs = zip(self.action.leaves, outputs, strict=False)
        return [array.astype(leaf.dtype, copy=False) for leaf, array in pairs]

    def memory_of(self, ports: Sequence[Any]) -> dict[str, Any]:
        """The memory among the graph's inputs or outputs, where it comes last."""
        start = len(ports) - len(self.memory_shapes)
        return dict(zip(self.memory_shapes, ports[start:], strict=True))

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION if self.memory_shapes else 1,
            "rlkit_version": __version__,
            "observation_space": space_to_json(self.obs.space),
            "action_space": space_to_json(self.action.space),
            "inputs": [port.to_json() for port in self.inputs],
            "outputs": [port.to_json() for port in self.outputs],
        }

    @classmethod
    def parse(cls, text: str, source: str) -> Self:
        """The inverse of `to_json`, from its JSON text. `source` names the file in errors."""
        try:
            data = json.loads(text)
            if data["format_version"] <= FORMAT_VERSION:
                both = (space_from_json(data[key]) for key in ("observation_space", "action_space"))
                masked = any(port["name"] == "mask" for port in data["inputs"])
                memory_shapes = {
                    port["name"].removeprefix(_STATE): port["shape"][1:]
                    for port in data["inputs"]
                    if port["name"].startswith(_STATE)
                }
                return cls(next(both), next(both), masked, memory_shapes)
        except (
            ArithmeticError,
            AssertionError,
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
        ) as error:
            raise ExportError(
                f"{source} is damaged: its description cannot be read ({error!r}). "
                "Copy or export it again."
            ) from error
        raise ExportError(
            f"{source} has format {data['format_version']}, from rlkit "
            f"{data.get('rlkit_version')}, but rlkit {__version__} reads only up to format "
            f"{FORMAT_VERSION}. Upgrade rlkit-core."
        )
