import numpy as np
import torch
from gymnasium import spaces

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.module import Context


def pixels(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def built(augmentation, space, **context):
    return augmentation.bind(Context(Codec(space), ActionCodec(spaces.Discrete(2)), **context))


def values(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def variants(augmentation, image, rows=200):
    """What the augmentation makes of `rows` copies of one (channels, height, width) image."""
    batch = torch.from_numpy(image).expand(rows, *image.shape)
    return built(augmentation, pixels(*image.shape))(batch).numpy()


def matches(results, candidates):
    """For each result, which of the candidates it is. It must be exactly one."""
    equal = np.array([np.isclose(results, c, 0, 1e-6).all((1, 2, 3)) for c in candidates])
    assert (equal.sum(0) == 1).all()
    return equal.argmax(0)
