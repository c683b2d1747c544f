"""The texts at which a reply ends."""

from collections.abc import Sequence

from rlkit.common.errors import ConfigError
from rlkit.common.options import check_value


def check_stops(stop: Sequence[str]) -> tuple[str, ...]:
    checked: tuple[str, ...] = check_value("stop", stop, tuple[str, ...])
    if "" in checked:
        raise ConfigError("stop has an empty text, which would end every reply. Remove it.")
    return checked


def first_stop(text: str, stops: Sequence[str]) -> int | None:
    """Where the first of them starts, if the text has any."""
    return min((text.index(stop) for stop in stops if stop in text), default=None)
