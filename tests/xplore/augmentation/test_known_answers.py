"""Each augmentation against NumPy, SciPy or colorsys."""

import colorsys
import itertools

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import ndimage, stats

from rlkit.xplore import augmentation as aug
from tests.xplore.augmentation.support import built, matches, pixels, values, variants

IMAGE, SQUARE = values(3, 10, 12), values(3, 8, 8)


def is_uniform(samples, low, high):
    within = low - 1e-4 <= samples.min() and samples.max() <= high + 1e-4
    return within and stats.kstest(samples, stats.uniform(low, high - low).cdf).pvalue > 0.001


def has_chance(flags, p):
    return stats.binomtest(int(flags.sum()), len(flags), p).pvalue > 0.001


def each_pixel(function, image):
    return np.apply_along_axis(lambda pixel: function(*pixel), 0, image.astype(np.float64))


@pytest.mark.parametrize(("cls", "mode"), [(aug.Shift, "edge"), (aug.Translate, "constant")])
def test_a_move_is_any_window_of_the_padded_image(cls, mode):
    padded = np.pad(IMAGE, [(0, 0), (2, 2), (2, 2)], mode)
    windows = [padded[:, y : y + 10, x : x + 12] for y in range(5) for x in range(5)]
    counts = np.bincount(matches(variants(cls(pad=2), IMAGE, 500), windows), minlength=25)
    assert counts.all()
    assert stats.chisquare(counts).pvalue > 0.001


def test_crop_enlarges_a_window_that_lies_anywhere_within_the_image():
    places = np.indices((10, 12), np.float32)
    results = variants(aug.Crop(0.5), np.stack([*places, IMAGE[0]]))
    sizes = results[:, 0, 5, 5] - results[:, 0, 4, 5]  # the first two channels tell the window
    corners = results[:, :2, 4, 4] + 0.5 - 4.5 * sizes[:, None]
    assert is_uniform(sizes, 0.5, 1)
    assert is_uniform((corners / np.outer(1 - sizes, [10, 12]))[sizes < 0.95].ravel(), 0, 1)
    for result, size, corner in zip(results, sizes, corners, strict=True):
        sources = corner[:, None, None] + size * (places + 0.5) - 0.5
        wanted = ndimage.map_coordinates(IMAGE[0], sources, order=1, mode="nearest")
        np.testing.assert_allclose(result[2], wanted, atol=1e-4)


@pytest.mark.parametrize(("direction", "axis"), [("horizontal", 2), ("vertical", 1)])
def test_flip_mirrors_with_its_chance(direction, axis):
    results = variants(aug.Flip(0.25, direction), IMAGE)
    assert has_chance(matches(results, [IMAGE, np.flip(IMAGE, axis)]), 0.25)


@pytest.mark.parametrize(
    ("image", "turns"), [(SQUARE, (0, 1, 2, 3)), (SQUARE, (1,)), (IMAGE, (0, 2))]
)
def test_rotate_makes_each_of_its_turns_anticlockwise(image, turns):
    turned = [ndimage.rotate(image, 90 * turn, (2, 1), order=0) for turn in turns]
    assert set(matches(variants(aug.Rotate(turns), image), turned)) == set(range(len(turns)))


@pytest.mark.parametrize("cls", [aug.Cutout, aug.ColorCutout])
def test_a_cutout_is_one_plain_rectangle_of_any_allowed_size_and_place(cls):
    spans, colours = [set(), set()], []
    for result in variants(cls(0.2, 0.5), IMAGE, 600):
        changed = (result != IMAGE).any(0)
        (box,) = ndimage.find_objects(changed.astype(int))
        (colour,) = np.unique(result[:, box[0], box[1]].reshape(3, -1).T, axis=0)
        colours.append(colour)
        for seen, span in zip(spans, box, strict=True):
            seen.add((span.start, span.stop))
    for seen, side, lengths in zip(spans, (10, 12), (range(2, 6), range(2, 7)), strict=True):
        assert seen == {(at, at + n) for n in lengths for at in range(side - n + 1)}
    assert is_uniform(np.ravel(colours), 0, 1) if cls is aug.ColorCutout else not np.any(colours)


def test_grayscale_gives_the_luma_with_its_chance():
    red, green, blue = np.array([colorsys.rgb_to_yiq(*pure)[0] for pure in np.eye(3)])
    rough = red * IMAGE[0] + green * IMAGE[1] + blue * IMAGE[2]  # its weights have two places
    results = variants(aug.Grayscale(0.3), IMAGE)
    grey = (results != IMAGE).any((1, 2, 3))
    assert has_chance(grey, 0.3)
    assert (results[grey] == results[grey][:, :1]).all()
    assert np.abs(results[grey] - rough).max() < 0.005


def test_color_jitter_scales_the_contrast_and_then_works_in_hsv():
    image = values(3, 4, 12)
    image[:, 0, :8] = np.transpose(list(itertools.product([0, 1], repeat=3)))  # ties and greys
    draws = np.random.default_rng(0).uniform(-1, 1, (4, 12)).T * [0.1, 0.6, 0.3, 0.4]
    results = variants(aug.ColorJitter(0.1, 0.6, 0.3, 0.4), image, 12)
    mean = image.mean((1, 2), keepdims=True)
    for result, (brighter, starker, richer, turn) in zip(results, draws, strict=True):
        h, s, v = each_pixel(
            colorsys.rgb_to_hsv, (mean + (image - mean) * (1 + starker)).clip(0, 1)
        )
        hsv = np.stack([(h + turn) % 1, s * (1 + richer), v * (1 + brighter)]).clip(0, 1)
        np.testing.assert_allclose(result, each_pixel(colorsys.hsv_to_rgb, hsv), atol=1e-5)


@pytest.mark.parametrize("depth", [1, 3])
def test_random_convolution_filters_with_a_xavier_kernel_with_its_chance(depth):
    image = values(depth, 10, 24)
    image[:, :, :12] = 0
    for channel in range(depth):  # the response to each of these is a part of the kernel
        image[channel, 1, 1 + 3 * channel] = 1
    results = variants(aug.RandomConvolution(p=0.75), image)
    filtered = (results != image).any((1, 2, 3))
    assert has_chance(filtered, 0.75)
    kernels = results[filtered, :, :3, : 3 * depth].reshape(-1, depth, 3, depth, 3).swapaxes(2, 3)
    xavier = stats.norm(0, np.sqrt(2 / (9 * depth + 9 * depth)))
    assert stats.kstest(kernels.ravel(), xavier.cdf).pvalue > 0.001
    for result, kernel in zip(results[filtered][:10], kernels, strict=False):
        wanted = [
            sum(ndimage.convolve(image[c], weights[c], mode="constant") for c in range(depth))
            for weights in kernel
        ]
        np.testing.assert_allclose(result, wanted, atol=1e-5)


def test_gaussian_noise_is_normal_and_independent():
    noisy = built(aug.GaussianNoise(0.5), spaces.Box(-9, 9, (3,)))(torch.full((1000, 3), 2.0))
    assert stats.kstest(noisy.ravel(), stats.norm(2, 0.5).cdf).pvalue > 0.001
    np.testing.assert_allclose(np.corrcoef(noisy.numpy().T), np.eye(3), atol=0.12)


@pytest.mark.parametrize("per_value", [False, True])
def test_amplitude_scaling_multiplies_by_one_factor_or_one_each(per_value):
    state = torch.tensor([1.0, -2.0, 4.0])
    scaling = built(aug.AmplitudeScaling(0.5, 2, per_value), spaces.Box(-9, 9, (3,)))
    factors = (scaling(state.expand(500, 3)) / state).numpy()
    assert is_uniform(factors[:, 0], 0.5, 2)
    assert ((factors[:, 0] != factors[:, 1]) == per_value).all()


def test_compose_applies_its_members_in_order():
    flip, turn = aug.Flip(p=1), {"name": "rotate", "turns": [1]}
    first = variants(aug.Compose([flip, turn]), SQUARE, 1)[0]
    second = variants(aug.Compose([turn, flip]), SQUARE, 1)[0]
    np.testing.assert_array_equal(first, np.rot90(SQUARE[..., ::-1], axes=(1, 2)))
    np.testing.assert_array_equal(second, np.rot90(SQUARE, axes=(1, 2))[..., ::-1])


def test_a_member_listed_twice_draws_twice():
    flip = aug.Flip(p=0.5)
    results = variants(aug.Compose([flip, flip]), IMAGE)
    assert has_chance(matches(results, [IMAGE, IMAGE[..., ::-1]]), 0.5)
    assert not flip.built


def test_one_without_a_channel_axis_is_a_grey_picture():
    flipped = built(aug.Flip(p=1), pixels(10, 12))(torch.from_numpy(IMAGE))
    np.testing.assert_array_equal(flipped, IMAGE[..., ::-1])
