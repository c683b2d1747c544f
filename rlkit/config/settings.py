"""Settings from flags and files, each of which remembers where it was given."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.common.slots import SLOTS
from rlkit.config.values import MAX_DEPTH, parse_value
from rlkit.plugin import registry

Key = tuple[str, ...]


@dataclass(frozen=True)
class Setting:
    """One value under a dotted key."""

    key: Key
    value: Any
    origin: str  # such as "--set lr=3e-4" or "run.toml, line 2"
    text: str | None = None  # as typed, for an option that wants text

    @property
    def identity(self) -> Key:
        """The key, whatever its spelling. Names that belong to an env are kept as they are."""
        ours = 1 if fold(self.key[0]) == "env_kwargs" else 2
        key = (*map(fold, self.key[:ours]), *self.key[ours:])
        return (*key, "name") if len(key) == 1 and key[0] in SLOTS else key


def fold(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def leaves(value: Any, key: Key = (), empty_tables: bool = False) -> Iterator[tuple[Key, Any]]:
    """The values in nested tables, each under its whole key."""
    counts_if_empty = (empty_tables and key) or (len(key) > 1 and fold(key[-2]) == "logger")
    if not isinstance(value, dict) or (counts_if_empty and not value):
        yield key, value
        return
    for name, item in value.items():
        yield from leaves(item, (*key, name), empty_tables)


def parse_flag(assignment: str, origin: str | None = None) -> list[Setting]:
    """The settings in one KEY=VALUE. There are several if the value is a table."""
    origin = origin or f"--set {assignment:.80}"
    name, _, text = assignment.partition("=")
    key = tuple(part.strip() for part in name.split("."))
    with blamed_on(origin):
        if not all(key) or not text.strip():
            raise ConfigError("Write KEY=VALUE, such as lr=3e-4 or storage.capacity=1e6.")
        if len(key) > MAX_DEPTH:
            raise ConfigError(f"The key has over {MAX_DEPTH} parts. Shorten it.")
        value = parse_value(text)
    if isinstance(value, dict):
        return [Setting(inner, item, origin) for inner, item in leaves(value, key)]
    return [Setting(key, value, origin, value if isinstance(value, str) else text.strip())]


def merge(from_file: Sequence[Setting], from_flags: Sequence[Setting]) -> list[Setting]:
    """Both, with flags beating the file. A module that a flag replaces takes its options along."""
    in_file, in_flags = _by_identity(from_file), _by_identity(from_flags)
    replaced = {
        key[0]
        for key, flag in in_flags.items()
        if key[0] in SLOTS
        and key[1:] == ("name",)
        and not _same_module(key[0], str(in_file.get(key, flag).value), str(flag.value))
    }
    kept = [
        setting
        for key, setting in in_file.items()
        if key[0] not in replaced and not any(_overlap(key, other) for other in in_flags)
    ]
    return [replace(setting, key=setting.identity) for setting in (*kept, *in_flags.values())]


@contextmanager
def blamed_on(origin: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{origin}: {error}") from error


@contextmanager
def traced_to(settings: Sequence[Setting]) -> Iterator[None]:
    """Adds to a ConfigError the places of the settings that it complains of."""
    try:
        yield
    except ConfigError as error:
        # What follows is advice, which has other names in it.
        complaint = re.split(r"\. | such as ", str(error))[0].lower()
        blamed = [s for s in settings if _mentions(complaint, s)]
        origins = {s.origin: None for s in blamed or settings if blamed or _is_of(complaint, s)}
        if not origins:
            raise
        hint = next(filter(None, (_if_misplaced(complaint, s) for s in blamed)), "")
        raise ConfigError(f"{'; '.join(origins)}: {error}{hint}") from error


def _if_misplaced(complaint: str, setting: Setting) -> str:
    """Advice for an unknown key in a file's table, which may be meant for the agent."""
    slot, *rest = setting.key
    in_table = slot in SLOTS and rest and re.search(r", line \d+$", setting.origin)
    if not (in_table and " no " in complaint and repr(rest[0]) in complaint):
        return ""
    return f" Every line below [{slot}] belongs to it, so put the agent's options above it."


def _mentions(complaint: str, setting: Setting) -> bool:
    key = setting.key
    names = {key[0]} if key[0] not in SLOTS or key[1] == "name" else {key[1]}
    if isinstance(setting.value, str):
        schedule, bracket, _ = setting.value.lower().partition("(")
        if repr(setting.value).lower()[:60] in complaint:
            return True
        if bracket and complaint.startswith(f"{schedule.strip()}(start="):
            return True
    if key[0] == "env_kwargs":
        names.add(key[-1].lower())
    if key[0] in SLOTS and isinstance(setting.value, list):  # modules within a module
        tables = [member for member in setting.value if isinstance(member, dict)]
        names |= {str(name).lower() for table in tables for name in table} - {"name"}
    if isinstance(setting.value, list) or key[0] == "wrappers":  # of one member, or of the list
        names |= {key[0].removesuffix("s"), f"{key[0]}s"}
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", complaint) for name in names)


def _is_of(complaint: str, setting: Setting) -> bool:
    """Whether the complaint starts with the class of the module that `setting` chose."""
    slot, *rest = setting.key
    entries = registry.matches(slot, str(setting.value)) if slot in SLOTS else []
    classes = [str(getattr(e.target, "__name__", e.target)).rpartition(":")[2] for e in entries]
    return rest == ["name"] and complaint.startswith(tuple(map(str.lower, classes)))


def _same_module(slot: str, one: str, other: str) -> bool:
    """Either name may be qualified with its plugin."""
    return fold(one) == fold(other) or any(
        entry in registry.matches(slot, other) for entry in registry.matches(slot, one)
    )


def _overlap(one: Key, other: Key) -> bool:
    return one[: len(other)] == other[: len(one)]


def _by_identity(settings: Sequence[Setting]) -> dict[Key, Setting]:
    """The settings of one source, which must not contradict itself."""
    found: dict[Key, Setting] = {}
    within: dict[Key, Setting] = {}  # for each table, a setting inside it
    for setting in settings:
        key = setting.identity
        tables = [key[:length] for length in range(1, len(key))]
        rivals = [within.get(key), *(found.get(table) for table in tables)]
        if key in found and found[key].value != setting.value:
            rivals.append(found[key])
        if rival := next(filter(None, rivals), None):
            raise ConfigError(
                f"{setting.origin}: {'.'.join(setting.key)} is also set by {rival.origin}. "
                "Keep one of them."
            )
        found[key] = setting
        within.update(dict.fromkeys(tables, setting))
    return found
