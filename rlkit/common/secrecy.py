"""Tells and hides what looks like a secret. One under another name is not recognised."""

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "***"
_OF_A_MODEL = "".join(f"(?<!{kind}[_-])" for kind in ("bos", "eos", "pad", "unk", "sep", "end"))
_NAME = (
    rf"(?:api[_-]?key|(?:access|secret|private|license)[_-]key|{_OF_A_MODEL}token|secret|password|"
    r"passwd|credentials?|auth|authorization|cookie)"
)
_KEY = re.compile(rf"(?:^|[._-]){_NAME}$", re.I)
_NO_GRANT = r"(?!(?-i:[A-Z_]+)=https?://)"  # as in RLKIT_SEND_KEYS=MY_API_KEY=https://example.com
_LEADS = (
    rf"(?<![a-z]){_NO_GRANT}{_NAME}(?:[\"']? *= *|[\"']: *)",  # a flag, a TOML line or a dict
    rf"--{_NAME} +",
    r"[?&]key=",
    r"api[_-]?key_env[\"']? *= *(?![\"']?(?-i:[A-Z_][A-Z0-9_]*)(?![\w-]))",  # not a variable's name
)
#: Quoted, or else up to a space or a quote, without the marks of the sentence around it.
_VALUE = r""""[^"\n]+"|'[^'\n]+'|["']?[^\s"']*[^\s"':,.)}]"""
_TEXT = re.compile(rf"({'|'.join(_LEADS)})(?:{_VALUE})|(://)[^/\s]*(?=@)", re.I)


def is_secret(key: str, text: str) -> bool:
    """By its name or its form."""
    return bool(text and (_KEY.search(key) or _TEXT.search(text)))


def without_secrets(text: str) -> str:
    """For an error or a command, which may quote a setting."""
    return _TEXT.sub(lambda found: (found[1] or found[2]) + HIDDEN, text)


def redacted(value: Any, key: str = "", *, sentences: bool = False) -> Any:
    """A copy of JSON data, with each secret hidden. `sentences` keep the words around one."""
    if isinstance(value, Mapping):
        return {k: redacted(item, str(k), sentences=sentences) for k, item in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(item, key, sentences=sentences) for item in value]
    if not (isinstance(value, str) and is_secret(key, value)):
        return value
    return without_secrets(value) if sentences and not _KEY.search(key) else HIDDEN
