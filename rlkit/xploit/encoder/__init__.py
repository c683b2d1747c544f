"""Encoders: from an observation to a vector of features."""

from rlkit.xploit.encoder.base import Encoder, TorchEncoder
from rlkit.xploit.encoder.cnn import CnnEncoder
from rlkit.xploit.encoder.combined import CombinedEncoder, default_encoder, learned_encoder
from rlkit.xploit.encoder.espeholt_residual import EspeholtResidualEncoder
from rlkit.xploit.encoder.minigrid import MiniGridEncoder
from rlkit.xploit.encoder.mnih_cnn import MnihCnnEncoder
from rlkit.xploit.encoder.pathak_cnn import PathakCnnEncoder
from rlkit.xploit.encoder.tassa_cnn import TassaCnnEncoder
from rlkit.xploit.encoder.vector import IdentityEncoder, MlpEncoder

__all__ = [
    "CnnEncoder",
    "CombinedEncoder",
    "Encoder",
    "EspeholtResidualEncoder",
    "IdentityEncoder",
    "MiniGridEncoder",
    "MlpEncoder",
    "MnihCnnEncoder",
    "PathakCnnEncoder",
    "TassaCnnEncoder",
    "TorchEncoder",
    "default_encoder",
    "learned_encoder",
]
