"""Encoders: from an observation to a vector of features."""

from rlkit.xploit.encoder.base import Encoder, TorchEncoder
from rlkit.xploit.encoder.combined import CombinedEncoder, default_encoder
from rlkit.xploit.encoder.minigrid import MiniGridEncoder
from rlkit.xploit.encoder.mnih_cnn import MnihCnnEncoder
from rlkit.xploit.encoder.vector import IdentityEncoder, MlpEncoder

__all__ = [
    "CombinedEncoder",
    "Encoder",
    "IdentityEncoder",
    "MiniGridEncoder",
    "MlpEncoder",
    "MnihCnnEncoder",
    "TorchEncoder",
    "default_encoder",
]
