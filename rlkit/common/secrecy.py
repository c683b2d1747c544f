"""Tells a setting that looks like a secret, before it leaves the machine."""

import re
from collections.abc import Mapping
from typing import Any

_OF_A_MODEL = "".join(f"(?<!{kind}[_-])" for kind in ("bos", "eos", "pad", "unk", "sep", "end"))
_NAME = (
    rf"(?:api[_-]?key|(?:access|secret|private|license)[_-]key|{_OF_A_MODEL}token|secret|password|"
    r"passwd|credentials?|auth|authorization|cookie)"
)
_KEY = re.compile(rf"(?:^|[._-]){_NAME}$", re.I)
_TEXT = re.compile(rf"(?<![a-z]){_NAME}[\"']?=\S|--{_NAME}\s+\S|://[^/\s]*@|[?&]key=", re.I)


def is_secret(key: str, text: str) -> bool:
    """By its name or its form. A secret under another name is not recognised."""
    return bool(text and (_KEY.search(key) or _TEXT.search(text)))


def redacted(value: Any, key: str = "") -> Any:
    """A copy of JSON data, with each secret as "***"."""
    if isinstance(value, Mapping):
        return {name: redacted(item, str(name)) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(item, key) for item in value]
    return "***" if isinstance(value, str) and is_secret(key, value) else value
