import copy

import numpy as np
import pytest
import torch
from torch import nn

import rlkit
from rlkit.agent import PPO
from rlkit.common.codec import Codec
from rlkit.common.errors import RlkitWarning
from rlkit.kernels import convnet, kernels_available, references
from rlkit.kernels.convolutions import Convolution, Folded, Winograd, convolution_for
from rlkit.xploit.encoder import MnihCnnEncoder, TassaCnnEncoder
from rlkit.xploit.inputs import Inputs
from tests.envs import Spaces
from tests.xploit.test_cnn_encoders import CNNS, pictures
from tests.xploit.test_encoders import ACTIONS, image

pytestmark = pytest.mark.skipif(not kernels_available(), reason="only the references would run")


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=2e-5 * expected.abs().max().item())


def features_and_gradients(network, x):
    x = x.clone().requires_grad_()
    features = network(x)
    loss = (features * (pictures(*features.shape) - 0.5)).sum()
    return features, *torch.autograd.grad(loss, [x, *network.parameters()])


@pytest.mark.parametrize(
    ("way", "conv", "shape"),
    [
        (Folded, (4, 32, 8, 4), (3, 4, 37, 40)),
        (Folded, (1, 32, 8, 4), (1, 1, 36, 36)),
        (Convolution, (4, 32, 8, 4), (3, 4, 40, 37)),
        (Convolution, (64, 64, 3), (8, 64, 9, 9)),
        (Winograd, (64, 64, 3), (16, 64, 9, 9)),
        (Winograd, (64, 80, 3), (16, 64, 3, 12)),
    ],
)
def test_each_way_to_convolve_sums_torchs_gradients_over_chunks(way, conv, shape):
    conv, x = nn.Conv2d(*conv), pictures(*shape)
    with torch.no_grad():
        conv.weight.copy_(pictures(*conv.weight.shape) - 0.5)
        conv.bias.copy_(pictures(*conv.bias.shape))
    y, d_x, d_weight, d_bias = features_and_gradients(conv, x)
    layer, delta = convolution_for(conv, x), pictures(*y.shape) - 0.5
    assert type(layer) is way
    assert_close(layer.forward(x), y)
    assert_close(layer.backward(delta, x, to_input=True), d_x)
    assert layer.backward(delta, x, to_input=False) is None
    for total, once in zip(layer.take_gradients(), (d_weight, d_bias), strict=True):
        assert_close(total, 2 * once)


@pytest.mark.parametrize("cls", CNNS)
@pytest.mark.parametrize("shape", [(2, 44, 36), (37, 38, 3), (36, 36)])
def test_features_and_gradients_are_the_plain_networks(cls, shape, monkeypatch):
    # Two chunks of 16 and a short one.
    monkeypatch.setattr(convnet, "_CHUNK", 16 * np.prod(shape) // torch.get_num_threads())
    encoder, x = cls().build(image(*shape), ACTIONS), pictures(35, *shape)
    with torch.no_grad():  # Sums of these are exact, so no rounding flips a ReLU or a maximum.
        x = x.round()
        for weights in encoder.parameters():
            weights.copy_((weights * 16).round() / 16)
    plain = copy.deepcopy(encoder)
    plain.layers = nn.Sequential(*plain.layers)
    actual, expected = features_and_gradients(encoder, x), features_and_gradients(plain, x)
    for own, theirs in zip(actual, expected, strict=True):
        assert theirs.any()
        assert_close(own, theirs)
    with torch.no_grad():
        assert torch.equal(encoder(x), actual[0])


def convolutions_only():
    return TassaCnnEncoder(None).build(image(16, 16), ACTIONS), pictures(2, 16, 16)


def test_a_second_backward_pass_doubles_the_gradient_and_skips_frozen_weights():
    encoder, x = convolutions_only()
    frozen, learning = encoder.layers[0].weight.requires_grad_(False), encoder.layers[2].weight
    loss = encoder(x).sum()
    loss.backward(retain_graph=True)
    once = learning.grad.clone()
    loss.backward()
    assert torch.equal(learning.grad, 2 * once)
    assert frozen.grad is None


def test_hooks_and_replaced_layers_take_effect():
    encoder, x = convolutions_only()
    with encoder.layers[6].register_forward_hook(lambda layer, inputs, y: y * 0 + 3):
        assert (encoder(x) == 3).all()
    encoder.layers[7] = nn.Tanh()
    assert (encoder(x) < 0).any()


def test_a_second_derivative_needs_the_references():
    encoder, x = convolutions_only()
    x.requires_grad_()
    with pytest.raises(RuntimeError, match="references"):
        torch.autograd.grad(encoder(x).sum(), x, create_graph=True)
    with references():
        assert torch.autograd.grad(encoder(x).sum(), x, create_graph=True)[0].requires_grad


def test_a_large_batch_of_bytes_is_scaled_exactly_as_a_small_one():
    inputs = Inputs(Codec(image(4, 84, 84)))
    frames = (pictures(40, 84, 84, 4) * 256).byte().movedim(3, 1)
    assert torch.equal(inputs(frames), torch.cat([inputs(half) for half in frames.split(20)]))


def test_training_on_pixels_resumes_bit_for_bit(tmp_path):
    def env():
        env = Spaces(image(4, 36, 36), ACTIONS)
        env.metadata = {"replayable": True}
        return env

    def agent():
        return PPO(env, num_envs=2, num_steps=16, num_epochs=1, device="cpu")

    whole, half = agent(), agent()
    whole.train(64, progress=False)
    half.train(40, progress=False)
    half.save(tmp_path / "half")
    resumed = rlkit.load(tmp_path / "half", env)
    resumed.train(24, progress=False)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("cls", CNNS)
def test_bfloat16_is_for_learning_and_acting_stays_float32(cls, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True}, raising=False)
    space, x = image(36, 36), pictures(2, 36, 36)
    narrow, wide = cls(precision="bfloat16").build(space, ACTIONS), cls().build(space, ACTIONS)
    learned, exact = narrow(x), wide(x)
    assert learned.dtype == torch.float32
    assert 0 < (learned - exact).norm() / exact.norm() < 8 * torch.finfo(torch.bfloat16).eps
    learned.square().sum().backward()
    assert narrow.layers[0].weight.grad.any()
    with torch.no_grad():
        assert torch.equal(narrow(x), exact)


def test_a_cpu_without_bfloat16_warns_and_learns_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True}, raising=False)
    space, x = image(36, 36), pictures(2, 36, 36)
    with pytest.warns(RlkitWarning, match="will learn in float32"):
        encoder = MnihCnnEncoder(precision="bfloat16").build(space, ACTIONS)
    assert torch.equal(encoder(x), MnihCnnEncoder().build(space, ACTIONS)(x))
