"""The encoder for MiniGrid and BabyAI: a grid of codes, a direction and a mission."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.codec import Codec, Tree
from rlkit.common.errors import SpaceError
from rlkit.common.leaf import Leaf
from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.options import Count
from rlkit.kernels.autograd import runs_natively
from rlkit.kernels.gather import join
from rlkit.kernels.mlp import Activation, Mlp
from rlkit.xploit.encoder.base import Encoder
from rlkit.xploit.encoder.image import is_grid
from rlkit.xploit.encoder.mnih_cnn import MnihCnnEncoder

_CODES = (32, 16, 4)  # how many objects, colours and states are told apart
_STRIDES = (_CODES[1] * _CODES[2], _CODES[2], 1)
# Adam moves each weight by about lr, and a hundred flags that are on together add those moves up.
# Small flags with large weights give the same features, and steps that keep a learned policy.
_FLAG = 0.125


class MiniGridEncoder(Encoder):
    """Two layers: one over each frame's one-hot cells, and one that adds the other leaves.

    The frames of a stack share the first layer, which has `grid_dim` units.
    """

    cells: Tensor

    def __init__(
        self, feature_dim: Count = 64, grid_dim: Count = 64, activation: Activation | None = None
    ) -> None:
        super().__init__()
        self.feature_dim, self.grid_dim = feature_dim, grid_dim

    @staticmethod
    def suits(obs: Codec) -> bool:
        """Whether this is MiniGrid's own observation, or a stack of them."""
        has_mission = any(leaf.path[:1] == ("mission",) for leaf in obs.leaves)
        return has_mission and any(map(_is_grid, obs.leaves))

    def setup(self, context: Context) -> None:
        leaves = context.obs.leaves
        grid = next(filter(_is_grid, leaves), None)
        if grid is None:
            raise SpaceError(
                "MiniGridEncoder needs a uint8 grid of codes, (width, height, 3) with sides under "
                f"{MnihCnnEncoder.SMALLEST}, alone or under the key 'image', but the observation "
                f"is {context.obs}. Use MlpEncoder, or for pixels MnihCnnEncoder."
            )
        self._frames = math.prod(grid.shape[:-3])
        self._grid = leaves.index(grid)
        # A stack repeats the episode's mission in every frame.
        repeats = {("mission", frame) for frame in range(self._frames - 1)}
        self._others = [i for i, x in enumerate(leaves) if x is not grid and x.path not in repeats]
        self._unscale = max(int(grid.high.max()), 1)
        self.register_buffer("cells", torch.from_numpy(_cell_table() * _FLAG), persistent=False)
        self._width = math.prod(grid.shape[-3:-1]) * self.cells.shape[1]
        activation = self.config["activation"] or context.options.get("activation", "relu")
        others = sum(math.prod(leaves[index].float_shape) for index in self._others)
        joined = self._frames * self.grid_dim + others
        self.grid = Mlp((self._width, self.grid_dim), activation, activate_last=True)
        self.mix = Mlp((joined, self.feature_dim), activation, activate_last=True)
        self.grid.orthogonal(last_gain=1 / _FLAG)
        self.mix.orthogonal(last_gain=1)

    def forward(self, obs: Tree) -> Tensor:
        leaves = self.context.obs.flatten(obs)
        frames = self.grid(self._one_hot(leaves[self._grid]))
        if self._frames > 1:
            frames = frames.reshape(-1, self._frames * self.grid_dim)
        return self.mix(join(frames, *(leaves[i].flatten(1) for i in self._others)))

    def kernel(self) -> Kernel | None:
        grid, mix = self.grid.kernel(), self.mix.kernel()
        if grid is None or mix is None:
            return None
        sizes = (math.prod(leaf.float_shape) for leaf in self.context.obs.leaves)
        edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        columns = list(itertools.starmap(slice, edges))
        image, others = columns[self._grid], [columns[index] for index in self._others]
        one_hot, width = self._one_hot_array, self._frames * self.grid_dim

        def encode(x: np.ndarray) -> np.ndarray:
            frames = grid(one_hot(x[:, image])).reshape(-1, width)
            return mix(np.concatenate([frames, *(x[:, part] for part in others)], axis=1))

        return encode

    def _one_hot(self, image: Tensor) -> Tensor:
        """Bytes that were scaled to [0, 1], as one row of flags for each frame."""
        if runs_natively(image) and not image.requires_grad:
            return torch.from_numpy(self._one_hot_array(image.numpy()))
        codes = (image * self._unscale).round().unbind(-1)
        digits = zip(codes, _CODES, _STRIDES, strict=True)
        kind, colour, state = ((c - (c / n).floor() * n) * stride for c, n, stride in digits)
        flags = nn.functional.embedding((kind + colour + state).long(), self.cells)
        return flags.reshape(-1, self._width)

    def _one_hot_array(self, image: np.ndarray) -> np.ndarray:
        codes = (image * self._unscale + 0.5).astype(np.int16).reshape(-1, 3)
        kind, colour, state = (codes[:, i] & (n - 1) for i, n in enumerate(_CODES))
        index = kind * _STRIDES[0] + colour * _STRIDES[1] + state
        return self.cells.numpy().take(index, 0).reshape(-1, self._width)


def _is_grid(leaf: Leaf) -> bool:
    """Anything as large as a CNN needs is a rendered picture."""
    return is_grid(leaf, MnihCnnEncoder.SMALLEST - 1)


def _cell_table() -> np.ndarray:
    """The flags of each (object, colour, state). An unseen cell has none."""
    kind, colour, state = np.indices(_CODES).reshape(3, -1)
    colourless = (kind <= 1) & (colour == 0)  # unseen and empty cells, whose 0 does not mean red
    colours = _patterns(6)[colour + 1] * ~colourless[:, None]
    return np.concatenate([_patterns(10)[kind], colours, _patterns(3)[state]], 1, dtype=np.float32)


def _patterns(width: int) -> np.ndarray:
    """No flag, then each single flag, then pairs: those are for codes that a custom env adds."""
    sets = (flags for n in range(3) for flags in itertools.combinations(range(width), n))
    return np.array([[column in flags for column in range(width)] for flags in sets])
