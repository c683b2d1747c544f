"""How long to wait before a request is sent again."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import numpy as np

FIRST, LONGEST = 0.5, 30.0  # seconds


def backoff(failures: int, rng: np.random.Generator) -> float:
    """From half to all of a step that doubles with each failure."""
    return min(FIRST * 2 ** min(failures - 1, 32), LONGEST) * rng.uniform(0.5, 1)


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a server asks for, or 0. A date is read by its clock, if it gives that."""
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < math.inf:
                return seconds
    if (then := _date(headers.get("retry-after"))) is None:
        return 0.0
    return max((then - (_date(headers.get("date")) or datetime.now(UTC))).total_seconds(), 0.0)


def _date(text: str | None) -> datetime | None:
    try:
        date = parsedate_to_datetime(text or "")
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC)
