import pytest
import torch
from gymnasium import spaces

from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError
from rlkit.xploit.encoder import (
    CombinedEncoder,
    EspeholtResidualEncoder,
    MlpEncoder,
    MnihCnnEncoder,
    PathakCnnEncoder,
    TassaCnnEncoder,
    learned_encoder,
)
from tests.xploit.test_encoders import ACTIONS, image

CNNS = [MnihCnnEncoder, TassaCnnEncoder, PathakCnnEncoder, EspeholtResidualEncoder]


def pictures(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def layer(inputs, outputs, kernel=1):
    return (inputs * kernel**2 + 1) * outputs


def four_convolutions(channels):
    return layer(channels, 32, 3) + 3 * layer(32, 32, 3)


def stage(inputs, outputs):
    return layer(inputs, outputs, 3) + 4 * layer(outputs, outputs, 3)


TASSA_WIDTH = 32 * ((84 - 3) // 2 + 1 - 3 * 2) ** 2


@pytest.mark.parametrize(
    ("encoder", "shape", "features", "parameters"),
    [
        (
            MnihCnnEncoder(),
            (4, 84, 84),
            512,
            layer(4, 32, 8) + layer(32, 64, 4) + layer(64, 64, 3) + layer(64 * 7 * 7, 512),
        ),
        (TassaCnnEncoder(None), (9, 84, 84), TASSA_WIDTH, four_convolutions(9)),
        (TassaCnnEncoder(), (9, 84, 84), 50, four_convolutions(9) + layer(TASSA_WIDTH, 50) + 100),
        (PathakCnnEncoder(), (4, 42, 42), 32 * 3 * 3, four_convolutions(4)),
        (PathakCnnEncoder(10), (4, 42, 42), 10, four_convolutions(4) + layer(32 * 3 * 3, 10)),
        (
            EspeholtResidualEncoder(),
            (64, 64, 3),
            256,
            stage(3, 16) + stage(16, 32) + stage(32, 32) + layer(32 * 8 * 8, 256),
        ),
        (EspeholtResidualEncoder(5, channels=[4]), (9, 9), 5, stage(1, 4) + layer(4 * 5 * 5, 5)),
    ],
)
def test_each_network_has_its_papers_size(encoder, shape, features, parameters):
    encoder = encoder.fresh().build(image(*shape), ACTIONS)
    assert encoder.feature_dim == features
    assert sum(p.numel() for p in encoder.parameters()) == parameters


@pytest.mark.parametrize("cls", CNNS)
@pytest.mark.parametrize("stack", [(), (2,)])
def test_one_picture_gives_the_same_features_in_either_layout(cls, stack):
    picture = pictures(2, *stack, 3, 45, 36)
    first = cls().build(image(*stack, 3, 45, 36), ACTIONS)
    last = cls().build(image(*stack, 45, 36, 3), ACTIONS)
    torch.testing.assert_close(first(picture), last(picture.movedim(-3, -1).contiguous()))


@pytest.mark.parametrize("cls", CNNS)
def test_the_smallest_image_is_taken_and_one_row_less_is_refused(cls):
    side = cls.SMALLEST
    assert cls().build(image(side, side), ACTIONS)(pictures(2, side, side)).std(0).any()
    with pytest.raises(ConfigError, match=f"{cls.__name__} needs at least {side}×{side}.*Use Mlp"):
        cls().build(image(side - 1, 50), ACTIONS)


def test_tassas_features_are_a_tanh_of_standardised_values():
    before_tanh = TassaCnnEncoder().build(image(20, 20), ACTIONS)(pictures(4, 20, 20)).atanh()
    torch.testing.assert_close(before_tanh.mean(1), torch.zeros(4), atol=1e-4, rtol=0)
    torch.testing.assert_close(before_tanh.var(1, correction=0), torch.ones(4), atol=0.01, rtol=0)


def test_a_residual_block_whose_last_layer_is_zero_passes_its_input_on():
    block = EspeholtResidualEncoder().build(image(8, 8), ACTIONS).layers[2]
    torch.nn.init.zeros_(block.second.weight)
    x = pictures(2, 16, 4, 4) - 0.5
    assert torch.equal(block(x.clone()), x)


def test_a_residual_network_without_stages_is_refused():
    with pytest.raises(ConfigError, match="needs a stage in `channels`"):
        EspeholtResidualEncoder(channels=())


def test_only_an_encoder_that_ends_in_one_wide_layer_is_deep():
    assert [cls for cls in (*CNNS, MlpEncoder) if cls.deep] == [CNNS[0], CNNS[3]]
    camera = image(1, 36, 36)
    assert CombinedEncoder().build(spaces.Dict(a=camera), ACTIONS).deep
    assert not CombinedEncoder().build(spaces.Dict(a=camera, b=ACTIONS), ACTIONS).deep


@pytest.mark.parametrize(
    ("space", "cls"),
    [
        (spaces.Box(0, 1, (3,)), MlpEncoder),
        (spaces.Dict(a=ACTIONS, b=image(7, 7, 3)), MlpEncoder),
        (image(1, 36, 36), MnihCnnEncoder),
        (spaces.Dict(a=ACTIONS, b=image(1, 36, 36)), CombinedEncoder),
    ],
)
def test_the_learned_encoder_always_has_weights(space, cls):
    encoder = learned_encoder(Codec(space)).build(space, ACTIONS)
    assert type(encoder) is cls
    assert list(encoder.parameters())
