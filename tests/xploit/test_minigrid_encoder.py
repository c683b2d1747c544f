import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from minigrid import wrappers
from minigrid.core.constants import COLOR_NAMES

from rlkit.common.codec import Codec
from rlkit.common.errors import SpaceError
from rlkit.common.text import Sentence
from rlkit.env import make_minigrid_env
from rlkit.kernels import references
from rlkit.kernels.backend import why_not_native
from rlkit.xploit.encoder import (
    CombinedEncoder,
    IdentityEncoder,
    MiniGridEncoder,
    MlpEncoder,
    MnihCnnEncoder,
    default_encoder,
)
from rlkit.xploit.inputs import Inputs

ACTIONS = spaces.Discrete(7)
OPTIONS = [{}, {"frame_stack": 3}, {"fully_observable": True}, {"fully_numerical": True}]


def features(encoder, leaves):
    codec = encoder.context.obs
    return encoder(Inputs(codec)(codec.unflatten([torch.from_numpy(x) for x in leaves])))


def built(**options):
    env = make_minigrid_env("MiniGrid-PutNear-6x6-N2-v0", **options)()
    codec = Codec(env.observation_space)
    leaves = codec.stack([env.reset(seed=seed)[0] for seed in range(5)])
    return default_encoder(codec).build(codec.space, ACTIONS), leaves


@pytest.mark.parametrize("options", OPTIONS)
def test_the_native_paths_give_what_torch_defines(options):
    encoder, leaves = built(**options)
    assert type(encoder) is MiniGridEncoder
    leaves[1][0] = np.random.default_rng(0).integers(256, size=leaves[1][0].shape)
    with references():
        expected = features(encoder, leaves)
        gradients = torch.autograd.grad(expected.sum(), list(encoder.parameters()))
    found = features(encoder, leaves)
    found.sum().backward()
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(
        [p.grad for p in encoder.parameters()], list(gradients), atol=1e-4, rtol=1e-4
    )
    if why_not_native() is None:
        acted = encoder.kernel()(Inputs(encoder.context.obs).kernel()(leaves))
        np.testing.assert_allclose(acted, expected.detach(), atol=1e-5)


def test_every_cell_has_its_own_features_custom_codes_too():
    cells = np.uint8(list(itertools.product(range(32), range(16), range(4)))).reshape(-1, 1, 1, 3)
    encoder = MiniGridEncoder().build(spaces.Box(0, 255, (1, 1, 3), np.uint8), ACTIONS)
    found = features(encoder, [cells]).detach().double()
    assert (torch.cdist(found, found) + torch.eye(len(cells))).min() > 1e-3


def test_each_frame_of_a_stack_counts_and_so_does_their_order():
    encoder, (direction, image, *missions) = built(frame_stack=3)
    image[:] = image[0]
    direction[:] = 0
    for frame in range(3):
        image[frame, frame, 3, 5] = (9, 0, 0)
    same = [np.repeat(mission[:1], 5, 0) for mission in missions]
    assert torch.pdist(features(encoder, [direction, image, *same])[:4]).min() > 1e-2


def test_the_direction_and_the_order_of_words_count():
    env = gym.make("MiniGrid-PutNear-6x6-N2-v0")
    encoder = MiniGridEncoder().build(env.observation_space, ACTIONS)
    obs = {**env.reset(seed=0)[0], "direction": 0, "mission": "put the red ball near the blue ball"}
    others = [{"direction": 1}, {"mission": "put the blue ball near the red ball"}]
    leaves = encoder.context.obs.stack([obs, *({**obs, **other} for other in others)])
    assert torch.pdist(features(encoder, leaves)).min() > 1e-2


def test_a_linear_layer_can_read_each_word_of_a_mission_from_its_place():
    things = [f"{colour} {kind}" for colour in COLOR_NAMES for kind in ("ball", "box", "key")]
    texts = [f"put the {a} near the {b}" for a in things for b in things]
    codec = Codec(Sentence(24))
    (ids,) = codec.stack(texts)
    codes = Inputs(codec)(torch.from_numpy(ids)).numpy().astype(float)
    slots = [ids[:, [place]] == np.unique(ids[:, place]) for place in (2, 3, 6, 7)]
    one_hot = np.concatenate(slots, 1).astype(float)
    weights = np.linalg.lstsq(codes[::5], one_hot[::5], rcond=1e-5)[0]
    np.testing.assert_allclose(codes @ weights, one_hot, atol=1e-3)


@pytest.mark.parametrize("kind", [IdentityEncoder, MlpEncoder, CombinedEncoder])
def test_the_general_encoders_tell_texts_apart(kind):
    encoder = kind().build(spaces.Dict(say=spaces.Text(20)), ACTIONS)
    found = features(encoder, encoder.context.obs.batch({"say": ["a b", "b a", "", "a b"]}, 4))
    assert torch.pdist(found[:3]).min() > 1e-2
    torch.testing.assert_close(found[0], found[3])


def test_a_cnn_refuses_text_by_name():
    with pytest.raises(SpaceError, match=r"MnihCnnEncoder needs an image.*Text"):
        MnihCnnEncoder().build(spaces.Text(5), ACTIONS)


def test_rendered_pixels_are_not_taken_for_codes():
    space = wrappers.RGBImgPartialObsWrapper(gym.make("MiniGrid-Empty-5x5-v0")).observation_space
    assert type(default_encoder(Codec(space))) is CombinedEncoder
    with pytest.raises(SpaceError, match="MiniGridEncoder needs a uint8 grid"):
        MiniGridEncoder().build(space, ACTIONS)
