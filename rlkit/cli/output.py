"""Results go to stdout, and everything else to stderr. Neither is read as markup."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

#: Errors quote the flag or line at fault, which may hold a key. A variable's NAME is no secret.
_SECRET = re.compile(
    r"""((?i:api[-_]?key\w*)["']?\s*=\s*["']?)(?![A-Z][A-Z0-9_]*(?![\w-]))[^\s"':,]+"""
    r"|(://)[^/\s@]+(?=@)"
    r"|([?&](?i:key|token)=)[^\s&:]+"
)


def note(message: str) -> None:
    print(without_secrets(message), file=sys.stderr, flush=True)


def without_secrets(text: str) -> str:
    return _SECRET.sub(lambda found: f"{found[1] or found[2] or found[3]}***", text)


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
