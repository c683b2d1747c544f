"""A checksum inside the ONNX file that it covers, since a damaged weight still parses.

It is the SHA-256 of the file with zeros in the checksum's place, so checking it needs no parser.
"""

import hashlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import ModelProto

CHECKSUM_KEY = "rlkit.sha256"
_BLANK = "0" * 64


def seal(model: "ModelProto") -> bytes:
    """Adds the checksum to a model's metadata, and returns the file's bytes."""
    entry = model.metadata_props.add(key=CHECKSUM_KEY, value=_BLANK)
    entry.value = hashlib.sha256(model.SerializeToString()).hexdigest()
    return model.SerializeToString()


def is_intact(data: bytes, checksum: str) -> bool:
    blanked = data.replace(checksum.encode(), _BLANK.encode(), 1)
    return hashlib.sha256(blanked).hexdigest() == checksum
