"""The options of everything that is registered. Reading them imports torch, so they are cached."""

import hashlib
import json
import os
import site
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rlkit.config.defaults import defaults_of
from rlkit.plugin.catalog import PROGRAM
from rlkit.plugin.entry import Entry

FORMAT_VERSION = 1


def describe_options(plugin: str, entries: Sequence[Entry]) -> list[str]:
    """For each of one plugin's entries, its options, or why they cannot be read."""
    if plugin == PROGRAM:
        return [_describe(entry) for entry in entries]
    key, place = _fingerprint(entries), _digest([sys.prefix, __file__, plugin])
    with suppress(OSError, RuntimeError, ValueError, LookupError, TypeError):
        kept = json.loads((_folder() / f"{place}.json").read_bytes())
        if (kept["format_version"], kept["key"]) == (FORMAT_VERSION, key):
            return [str(text) for text, _ in zip(kept["options"], entries, strict=True)]
    options = [_describe(entry) for entry in entries]
    with suppress(OSError, RuntimeError):  # without a cache, questions only take longer
        _folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_folder()) as scratch:
            new = Path(scratch, "new")
            data = {"format_version": FORMAT_VERSION, "key": key, "options": options}
            new.write_text(json.dumps(data))
            new.replace(_folder() / f"{place}.json")
    return options


def _folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rlkit", "copilot")


def _fingerprint(entries: Sequence[Entry]) -> str:
    """Changes with the entries, their source or rlkit's, and when any package is installed."""
    targets = [
        e.target if isinstance(e.target, str) else str(getattr(e.target, "__module__", ""))
        for e in entries
    ]
    paths = {Path(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())}
    for package in {"rlkit", *(t.partition(":")[0].partition(".")[0] for t in targets)}:
        with suppress(ImportError, ValueError):
            if (spec := find_spec(package)) and spec.origin:
                home = Path(spec.origin)
                paths.update(home.parent.rglob("*.py") if home.stem == "__init__" else [home])
    stamps = []
    for path in sorted(map(str, paths)):
        with suppress(OSError):
            stamps.append((path, (status := Path(path).stat()).st_mtime_ns, status.st_size))
    return _digest([[(e.kind, e.name) for e in entries], targets, stamps])


def _digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:32]


def _describe(entry: Entry) -> str:
    try:
        with redirect_stdout(sys.stderr):
            target, defaults = entry.load(), defaults_of(entry)
    except (Exception, SystemExit) as error:  # a plugin's fault stays with its own entry
        return f"Its options cannot be read. {error}"
    listed = [f"`{key}={text}`" for key, text in defaults.items()]
    named = f"Its class is `{target.__name__}`. " if isinstance(target, type) else ""
    return named + (f"Options and defaults: {', '.join(listed)}." if listed else "")
