"""The errors that rlkit raises. Each says what was given, why it cannot work, and what to do."""

import difflib
import importlib
import re
from collections.abc import Iterable
from types import ModuleType

__all__ = [
    "BackboneError",
    "CheckpointError",
    "ClusterError",
    "ConfigError",
    "DataError",
    "EnvError",
    "ExportError",
    "MissingExtraError",
    "RlkitError",
    "RlkitWarning",
    "SpaceError",
    "StorageError",
    "TrainingError",
    "suggest",
]


class RlkitError(Exception):
    """Base of every error that rlkit raises on purpose."""

    def __str__(self) -> str:
        """A message quotes what it was given, which may be a whole file without a space."""
        return re.sub(r"\S{1000,}", lambda word: f"{word[0][:80]}...", super().__str__())


class ConfigError(RlkitError, ValueError):
    """An unknown name, a bad option, or modules that do not fit together."""


class SpaceError(ConfigError):
    """A space that cannot be used, or a value that does not belong to its space."""


class EnvError(RlkitError):
    """An environment failed, or returned something that cannot be learned from."""


class ClusterError(RlkitError):
    """A cluster cannot be reached, or its workers cannot do their part."""


class StorageError(RlkitError):
    """Experience could not be stored or read back."""


class NotStoredError(StorageError):
    """The disk refused rows. None was taken, so they can be given again."""


class TrainingError(RlkitError):
    """Learning cannot go on, as when a gradient is not finite."""


class CheckpointError(RlkitError):
    """A checkpoint or run folder could not be written or read."""


class NewerFormatError(CheckpointError):
    """The file is from a later release."""


class ExportError(RlkitError):
    """A policy could not be exported, or an exported file could not be used."""


class BackboneError(RlkitError):
    """A language model could not be loaded, or its server did not answer."""


class DataError(RlkitError):
    """A task's data set is missing or malformed, or could not be downloaded."""


class MissingExtraError(RlkitError, ImportError):
    """An optional package is not installed."""


class RlkitWarning(UserWarning):
    """The work goes on, but not quite as asked."""


def suggest(given: str, choices: Iterable[str], most: int = 30) -> str:
    """A sentence that offers the nearest of `choices`, or lists them if none is near."""
    by_lower = {choice.lower(): choice for choice in sorted(choices)}
    near = difflib.get_close_matches(given.lower(), by_lower, n=1)
    if near:
        return f"Did you mean {by_lower[near[0]]!r}?"
    if not by_lower:
        return "There are none to choose from."
    return f"Choose from: {', '.join(by_lower.values())}." if len(by_lower) <= most else ""


def require(package: str, extra: str) -> ModuleType:
    """Imports an optional package, or names the extra that installs it."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {package}, which cannot be imported ({error}). "
            f"Install rlkit-core with its [{extra}] extra."
        ) from error
