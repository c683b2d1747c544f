"""Results go to stdout, and everything else to stderr. Neither is read as markup."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from rlkit.common.secrecy import without_secrets


def note(message: str) -> None:
    """Errors quote the flag or line at fault, which may hold a key."""
    print(without_secrets(message), file=sys.stderr, flush=True)


def show_warning(message: Warning | str, *_where: object, **_how: object) -> None:
    note(f"Warning: {message}")


def typed_as(path: Path) -> str:
    """A path as one would type it: from the working directory if it is inside, and quoted."""
    here = Path.cwd()
    return shlex.quote(str(path.relative_to(here) if path.is_relative_to(here) else path))


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Diverts what environments print, from Python or from C, away from the result."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
