"""Raw observations as a reward's networks see them, with statistics of the reward's own."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np

from rlkit.common.codec import Leaves, Tree
from rlkit.common.leaf import Leaf
from rlkit.common.module import Context
from rlkit.common.moments import RunningMoments
from rlkit.common.network import to_tensor
from rlkit.xploit.inputs import Inputs

Standardize = Literal["none", "vectors", "all"]
_CLIP = 5.0  # in standard deviations
_CHUNK = 256  # rows: a whole rollout of pictures would take gigabytes as floats


def chunks(leaves: Leaves) -> Iterator[Leaves]:
    for start in range(0, len(leaves[0]), _CHUNK):
        yield [leaf[start : start + _CHUNK] for leaf in leaves]


class Observations:
    """Gives what `Inputs` gives, but standardises the Boxes that `standardize` names."""

    def __init__(self, context: Context, standardize: Standardize) -> None:
        self._codec, self._device = context.obs, context.device
        self._inputs = Inputs(context.obs).to(context.device)
        self._moments = {
            index: RunningMoments(leaf.float_shape)
            for index, leaf in enumerate(context.obs.leaves)
            if _is_standardized(leaf, standardize)
        }

    def __call__(self, leaves: Leaves) -> Tree:
        floats = []
        for index, (leaf, convert) in enumerate(zip(leaves, self._inputs.leaves, strict=True)):
            if moments := self._moments.get(index):
                x = leaf.reshape(-1, *moments.mean.shape).astype(np.float32)
                x -= moments.mean.astype(np.float32)
                x /= np.sqrt(moments.var + 1e-8, dtype=np.float32)
                floats.append(to_tensor(x.clip(-_CLIP, _CLIP, out=x), self._device))
            else:
                floats.append(convert(to_tensor(np.require(leaf, None, ("C", "W")), self._device)))
        return self._codec.unflatten(floats)

    def observe(self, leaves: Leaves) -> None:
        for chunk in chunks(leaves):
            for index, moments in self._moments.items():
                moments.update(chunk[index].reshape(-1, *moments.mean.shape))

    def state_dict(self) -> dict[str, Any]:
        return {str(index): moments.state_dict() for index, moments in self._moments.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for index, moments in self._moments.items():
            moments.load_state_dict(state[str(index)])


def _is_standardized(leaf: Leaf, standardize: Standardize) -> bool:
    return (
        leaf.kind == "Box" and standardize != "none" and (standardize == "all" or not leaf.is_image)
    )
