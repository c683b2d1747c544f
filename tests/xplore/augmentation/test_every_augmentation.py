"""What holds for every registered augmentation, and what each refuses."""

import json

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlkit import registry
from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.env.minigrid import create as minigrid
from rlkit.plugin.specs import make_module, module_from_json, module_to_json
from rlkit.xplore import augmentation as aug
from tests.xplore.augmentation.support import built, pixels, values

NAMES = registry.names("augmentation")
FOR_ANY_BOX = ["gaussian_noise", "amplitude_scaling"]
FOR_COLOUR = ["color_cutout", "color_jitter", "grayscale"]
FOR_IMAGES = [name for name in NAMES if name not in FOR_ANY_BOX]
every = pytest.mark.parametrize("name", NAMES)

RGB, VECTOR = pixels(3, 16, 16), spaces.Box(-1, 1, (4,))


def make(name, **options):
    if name == "compose":
        return aug.Compose([{"name": "shift", **options}, aug.Cutout(**options)])
    return make_module("augmentation", {"name": name, **options})


def batch(*shape):
    return torch.from_numpy(values(24, *shape))


@every
def test_it_changes_each_row_its_own_way_and_leaves_its_input_alone(name):
    given = batch(3, 16, 16)[:1].repeat(24, 1, 1, 1)
    before, generators = given.clone(), (torch.get_rng_state(), np.random.get_state())
    result = built(make(name), RGB)(given)
    assert (result.shape, result.dtype) == (given.shape, torch.float32)
    assert len(result.unique(dim=0)) > 1
    result.zero_()
    assert given.equal(before)
    np.testing.assert_equal(np.random.get_state(), generators[1])
    assert torch.get_rng_state().equal(generators[0])


@every
@pytest.mark.parametrize("frames", [1, 3])
def test_every_layout_gives_the_same_picture(name, frames):
    stacks = batch(frames, 3, 16, 16)
    layouts = [
        lambda x: x.flatten(1, 2),
        lambda x: x.flatten(1, 2).movedim(1, -1),
        lambda x: x.movedim(2, -1),
    ]
    wanted = built(make(name), pixels(*stacks.shape[1:]))(stacks)
    for arrange in layouts:
        given = arrange(stacks).contiguous()
        result = built(make(name), pixels(*given.shape[1:]))(given)
        torch.testing.assert_close(result, arrange(wanted))


@every
def test_the_frames_of_a_stack_are_treated_alike(name):
    for depth in (3,) if name in FOR_COLOUR else (3, 1):
        stacks = batch(depth, 16, 16).repeat(1, 3, 1, 1)
        result = built(make(name), pixels(3 * depth, 16, 16), frame_stack=3)(stacks)
        torch.testing.assert_close(result, result[:, :depth].repeat(1, 3, 1, 1))


@pytest.mark.parametrize("name", FOR_ANY_BOX)
def test_the_frames_of_a_stack_of_vectors_are_treated_alike(name):
    result = built(make(name), spaces.Box(0, 1, (2, 5)), frame_stack=2)(torch.ones(4, 2, 5))
    assert result[:, 0].equal(result[:, 1])
    assert (result != 1).all()


@every
def test_it_acts_on_the_leaves_that_suit_it_or_on_those_named(name):
    eyes = spaces.Tuple([RGB, RGB])
    space = spaces.Dict(eyes=eyes, gear=spaces.Discrete(3), speed=spaces.Box(0, 1, ()))
    codec = Codec(space)
    given = [batch(*leaf.float_shape) for leaf in codec.leaves]

    def changed(**options):
        result = codec.flatten(built(make(name, **options), space)(codec.unflatten(given)))
        assert [leaf.shape for leaf in result] == [leaf.shape for leaf in given]
        return [not new.equal(old) for new, old in zip(result, given, strict=True)]

    assert changed() == [True, True, False, name in FOR_ANY_BOX]
    assert changed(keys=["eyes.1"]) == changed(keys="eyes.1") == [False, True, False, False]
    with pytest.raises(SpaceError, match=r"Did you mean 'eyes\.1'"):
        changed(keys="eye.1")
    with pytest.raises(SpaceError, match="'gear' is Discrete"):
        changed(keys="gear")


@every
def test_it_goes_on_bit_for_bit_from_json(name):
    original, given = built(make(name), RGB), batch(3, 16, 16)
    first = original(given)
    spec, state = json.loads(json.dumps([module_to_json(original), original.state_dict()]))
    resumed = built(module_from_json(spec), RGB, seed=5)
    resumed.load_state_dict(state)
    second = original(given)
    assert resumed(given).equal(second)
    assert not second.equal(first)
    assert built(original.fresh(), RGB)(given).equal(first)


@every
@pytest.mark.parametrize("rows", [0, 1])
def test_the_smallest_batches_work(name, rows):
    assert built(make(name), RGB)(torch.ones(rows, 3, 16, 16)).shape == (rows, 3, 16, 16)


@every
def test_it_makes_its_tensors_on_the_contexts_device(name):
    result = built(make(name), RGB, device="meta")(torch.ones(2, 3, 16, 16, device="meta"))
    assert result.is_meta


@every
@pytest.mark.gpu
def test_a_gpu_gives_what_the_cpu_does(name):
    given = batch(3, 16, 16)
    on_gpu = built(make(name), RGB, device="cuda")(given.cuda())
    torch.testing.assert_close(on_gpu.cpu(), built(make(name), RGB)(given), atol=5e-3, rtol=0)


@every
def test_minigrids_codes_and_choices_are_refused(name):
    with minigrid() as env, minigrid(fully_observable=True, frame_stack=2) as stacked:
        own = env.observation_space
        for space in (own, own["image"], stacked.observation_space):
            with pytest.raises(SpaceError, match="grid of codes"):
                built(make(name), space)
    with pytest.raises(SpaceError, match="the observation is Discrete"):
        built(make(name), spaces.Discrete(4))


@pytest.mark.parametrize("name", FOR_IMAGES)
def test_an_image_augmentation_refuses_vectors(name):
    for space, stack in ((VECTOR, None), (pixels(8, 128), 8)):
        with pytest.raises(SpaceError, match=r"needs an image.*Use GaussianNoise"):
            built(make(name), space, frame_stack=stack)


@pytest.mark.parametrize("name", FOR_COLOUR)
@pytest.mark.parametrize(
    ("shape", "stack"), [((4, 16, 16), None), ((3, 16, 16), 3), ((3, 16, 16, 1), None)]
)
def test_a_colour_augmentation_refuses_grey_frames(name, shape, stack):
    with pytest.raises(SpaceError, match="needs red, green and blue"):
        built(make(name), pixels(*shape), frame_stack=stack)


@pytest.mark.parametrize(
    ("augmentation", "space", "words"),
    [
        (aug.Rotate(), pixels(3, 16, 20), r"not square.*turns=\(0, 2\)"),
        (aug.Shift(16), RGB, "pad below 16"),
        (aug.Shift(), pixels(8, 8, 8), "layout='chw'"),
        (aug.Shift(keys="obs"), VECTOR, "needs an image"),
        (aug.Shift(), spaces.Box(0, 1, (3, 16, 16)), "give keys='obs'"),
        (aug.Grayscale(keys="obs"), spaces.Box(0, 1, (3, 16, 16)), "needs bytes"),
        (aug.GaussianNoise(layout="hwc"), VECTOR, "would be ignored"),
    ],
    ids=str,
)
def test_a_space_that_does_not_fit_is_refused(augmentation, space, words):
    with pytest.raises(SpaceError, match=words):
        built(augmentation, space)


@pytest.mark.parametrize(
    ("space", "options", "axis"),
    [
        (spaces.Box(0, 1, (3, 16, 16)), {"keys": "obs"}, 3),
        (pixels(7, 7, 3), {"keys": "obs"}, 2),
        (pixels(8, 8, 8), {"layout": "hwc"}, 2),
    ],
)
def test_keys_and_layout_settle_what_cannot_be_told(space, options, axis):
    given = batch(*space.shape)
    assert built(aug.Flip(p=1, **options), space)(given).equal(given.flip(axis))


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "shift", "pad": 0},
        {"name": "shift", "keys": []},
        {"name": "crop", "smallest": 1},
        {"name": "flip", "p": 0},
        {"name": "rotate", "turns": [0]},
        {"name": "cutout", "smallest": 0.5},
        {"name": "color_jitter", "brightness": 0, "contrast": 0, "saturation": 0, "hue": 0},
        {"name": "random_convolution", "kernel_size": 2},
        {"name": "amplitude_scaling", "low": 1, "high": 1},
        {"name": "compose"},
        {"name": "compose", "members": []},
        {"name": "compose", "members": "shift"},
        {"name": "compose", "members": [aug.Shift]},
    ],
    ids=str,
)
def test_options_that_cannot_work_are_refused(spec):
    with pytest.raises(ConfigError, match=registry.get("augmentation", spec["name"]).__name__):
        make_module("augmentation", spec)


def test_a_wrong_call_is_explained():
    with pytest.raises(ConfigError, match="has not been built"):
        aug.Shift()(batch(3, 16, 16))
    for given in (values(2, 3, 16, 16), batch(16, 16, 3), batch(3, 16, 16).byte()):
        with pytest.raises(SpaceError, match="float32 tensor of shape"):
            built(aug.Shift(), RGB)(given)


@pytest.mark.parametrize(
    ("space", "wanted"),
    [
        (pixels(9, 84, 84), aug.Shift(4)),
        (spaces.Dict(camera=pixels(16, 16, 3), speed=VECTOR), aug.Shift(2)),
        (VECTOR, aug.GaussianNoise()),
    ],
)
def test_the_default_is_shift_for_a_picture_and_otherwise_noise(space, wanted):
    assert repr(built(aug.default_augmentation(Codec(space)), space)) == repr(wanted)


def test_rlltes_names_and_arguments_work():
    shift = aug.RandomShift(pad=4, observation_space=RGB, device="cpu")
    assert module_to_json(built(shift, RGB))["name"] == "shift"
