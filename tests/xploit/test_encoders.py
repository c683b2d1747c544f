import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError
from rlkit.xploit.encoder import (
    CombinedEncoder,
    IdentityEncoder,
    MnihCnnEncoder,
    TorchEncoder,
    default_encoder,
)
from rlkit.xploit.inputs import Inputs

ACTIONS = spaces.Discrete(2)


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


@pytest.mark.parametrize(
    ("shape", "channels"), [((4, 84, 84), 4), ((84, 84), 1), ((84, 84, 1), 1), ((36, 37, 3), 3)]
)
def test_the_channels_are_found(shape, channels):
    encoder = MnihCnnEncoder(feature_dim=8).build(image(*shape), ACTIONS)
    assert (encoder.image.channels, encoder.feature_dim) == (channels, 8)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (image(7, 7, 3), "at least 36×36.*Use MlpEncoder"),
        (image(40, 40, 40), "layout='chw'"),
        (
            spaces.Box(0, 1, (4,)),
            r"needs an image, but the observation is Box\(4,\). Use MlpEncoder",
        ),
        (spaces.Dict(a=image(3, 64, 64)), "Use CombinedEncoder"),
    ],
)
def test_what_is_not_a_clear_image_is_refused(space, message):
    with pytest.raises(ConfigError, match=message):
        MnihCnnEncoder().build(space, ACTIONS)


def test_layout_settles_an_ambiguous_image():
    assert MnihCnnEncoder(layout="hwc").build(image(40, 40, 40), ACTIONS).image.channels_last


def test_a_small_image_is_flattened_by_default():
    assert type(default_encoder(Codec(image(7, 7, 3)))) is IdentityEncoder
    assert type(default_encoder(Codec(image(4, 84, 84)))) is MnihCnnEncoder


def test_each_part_of_a_dict_gets_its_own_encoder():
    space = spaces.Dict(a=spaces.Tuple([ACTIONS, spaces.Box(0, 1, (3,))]), b=image(1, 36, 36))
    assert CombinedEncoder().build(space, ACTIONS).feature_dim == 2 + 3 + 512
    chosen = {"a.0": nn.Linear(2, 5), "b": {"name": "mlp", "hidden": [7]}}
    assert CombinedEncoder(chosen).build(space, ACTIONS).feature_dim == 5 + 3 + 7
    with pytest.raises(ConfigError, match=r"no part 'a\.2'"):
        CombinedEncoder({"a.2": "mlp"}).build(space, ACTIONS)
    with pytest.raises(ConfigError, match=r"obs\.b.* has 7×7"):
        CombinedEncoder({"b": "mnih_cnn"}).build(spaces.Dict(b=image(7, 7, 3)), ACTIONS)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(5, 8), r"Linear cannot encode Box\(3,\)"),
        (nn.Unflatten(1, (3, 1)), r"shape \(3, 3, 1\)"),
        (nn.GRU(3, 4), "returned a tuple"),
    ],
)
def test_a_torch_module_that_does_not_fit_is_refused(module, message):
    with pytest.raises(ConfigError, match=message):
        TorchEncoder(module).build(spaces.Box(0, 1, (3,)), ACTIONS)


def test_inputs_are_one_hot_scaled_and_standardised(backend):
    space = spaces.Tuple(
        [
            spaces.Discrete(3, start=-1),
            spaces.MultiDiscrete([2, 2], start=[5, 0]),
            image(1, 2),
            spaces.Box(-np.inf, np.inf, (2,), np.float64),
        ]
    )
    inputs = Inputs(Codec(space), normalize=True)
    inputs.observe([None, None, None, np.array([[990.0, 7], [1010, 7]])])
    obs = [np.array([1]), np.array([[6, 0]]), np.uint8([[[0, 255]]]), np.array([[1020.0, 7]])]
    expected = [[0, 0, 1, 0, 1, 1, 0, 0, 1, 2, 0]]  # the constant feature is 0, not NaN
    leaves = inputs(tuple(map(torch.from_numpy, obs)))
    np.testing.assert_allclose(torch.cat([x.flatten(1) for x in leaves], 1), expected, atol=1e-6)
    if backend == "native":
        np.testing.assert_allclose(inputs.kernel()(obs), expected, atol=1e-6)
