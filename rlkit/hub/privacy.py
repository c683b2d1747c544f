"""Keeps secrets and local paths out of a model that is to be shared."""

import copy
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.nodes import nodes
from rlkit.common.secrecy import is_secret

_PATH = re.compile(r"""(?:^|[\s="',])(?:~\w*/|\.\./|/[\w.]|[A-Za-z]:[\\/](?!/)|file:/|\\\\\w)""")


def shareable(
    header: Mapping[str, Any], state: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A checkpoint without what only this machine needs. Refuses one whose policy needs it."""
    header, state = copy.deepcopy(dict(header)), dict(state)
    header["tag"] = None
    if "directory" in (storage := header["modules"]["storage"].get("config", {})):
        storage["directory"] = None
    for role in ("train", "eval"):
        for where, what in _private(header["env"].get(role)):
            warnings.warn(
                f"The env's {where} looks like {what}, so the model does not say how to make its "
                "env. Whoever loads it has to pass one.",
                RlkitWarning,
                stacklevel=3,
            )
            header["env"][role] = state["envs"] = None
    if any(_private(state["envs"])):
        state["envs"] = None  # training would go on with new episodes
    check_public(header)
    check_public({part: tree for part, tree in state.items() if part != "recording"})
    return header, state


def check_public(tree: Mapping[str, Any]) -> None:
    for where, what in _private(tree):
        name = where.removeprefix("modules.").replace(".config.", ".")
        raise ConfigError(
            f"The model's {name} looks like {what}, which a packed model must not hold. Use a "
            "public name or a relative path there, and keep secrets in environment variables."
        )


def _private(tree: Any) -> Iterator[tuple[str, str]]:
    """The place and the kind of each such text, but not the text, which an error would print."""
    for where, value in nodes(tree):
        if not isinstance(value, str) or not value:
            continue
        if is_secret(where, value):
            yield where, "a secret"
        elif _PATH.search(value):
            yield where, "a path on this machine"
