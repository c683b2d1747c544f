"""Augmentations: random changes to the observations that an agent learns from."""

from rlkit.xplore.augmentation.base import Augmentation, ImageAugmentation, ValueAugmentation
from rlkit.xplore.augmentation.color import ColorJitter, Grayscale, RandomConvolution
from rlkit.xplore.augmentation.compose import Compose, default_augmentation
from rlkit.xplore.augmentation.cutout import ColorCutout, Cutout
from rlkit.xplore.augmentation.geometry import Crop, Flip, Rotate, Shift, Translate
from rlkit.xplore.augmentation.noise import AmplitudeScaling, GaussianNoise
from rlkit.xplore.augmentation.views import Picture, Values

# RLLTE's names, so that its programs run.
GrayScale = Grayscale
RandomAmplitudeScaling = AmplitudeScaling
RandomColorJitter = ColorJitter
RandomCrop = Crop
RandomCutout = Cutout
RandomCutoutColor = ColorCutout
RandomFlip = Flip
RandomRotate = Rotate
RandomShift = Shift
RandomTranslate = Translate

__all__ = [
    "AmplitudeScaling",
    "Augmentation",
    "ColorCutout",
    "ColorJitter",
    "Compose",
    "Crop",
    "Cutout",
    "Flip",
    "GaussianNoise",
    "GrayScale",
    "Grayscale",
    "ImageAugmentation",
    "Picture",
    "RandomAmplitudeScaling",
    "RandomColorJitter",
    "RandomConvolution",
    "RandomCrop",
    "RandomCutout",
    "RandomCutoutColor",
    "RandomFlip",
    "RandomRotate",
    "RandomShift",
    "RandomTranslate",
    "Rotate",
    "Shift",
    "Translate",
    "ValueAugmentation",
    "Values",
    "default_augmentation",
]
