"""Whether kernels run in C++ or on their references."""

import importlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from rlkit.common.errors import RlkitWarning

if TYPE_CHECKING:
    import rlkit_native

    native = rlkit_native  # for type checkers, which would not let other modules import an alias

_absent: str | None = None
try:
    native = importlib.import_module("rlkit_native")
    if not hasattr(native, "nn"):  # in a checkout, the folder of sources imports as a namespace
        raise ImportError("it has not been built")
except ImportError as _error:
    native = None  # type: ignore[assignment]
    _absent = f"rlkit_native cannot be imported: {_error}"

if os.environ.get("RLKIT_NATIVE", "").strip().lower() in ("0", "false", "no", "off"):
    _absent = "RLKIT_NATIVE=0"
elif _absent:
    warnings.warn(f"{_absent}. rlkit will run on its slower references.", RlkitWarning, 2)

_reason: ContextVar[str | None] = ContextVar("why_not_native", default=_absent)

#: None while the kernels are in use, or else the reason that they are not.
why_not_native = _reason.get


def kernels_available() -> bool:
    """Whether the native module is in use."""
    return why_not_native() is None


@contextmanager
def references(reason: str = "the references were asked for") -> Iterator[None]:
    """Runs the enclosed code, in this thread, on the torch and NumPy references."""
    token = _reason.set(_absent or reason)
    try:
        yield
    finally:
        _reason.reset(token)
