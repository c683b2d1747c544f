"""Runs the data set's code in another process, under the limits that worker.py sets."""

import marshal
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlkit.common.errors import EnvError
from rlkit.language.tasks.cruxeval.literals import Arguments, literal
from rlkit.language.tasks.cruxeval.rows import Row

# This is -I without -E, which would ignore the hash seed and so order sets anew in each process.
_COMMAND = (sys.executable, "-sSPB", str(Path(__file__).with_name("worker.py")))
_ENVIRONMENT = {"PYTHONHASHSEED": "0"}


class Limits(NamedTuple):
    """Of one job. Counting lines ends a loop at the same point on any machine."""

    lines: int = 100_000
    cpu_seconds: float = 3.0
    wall_seconds: float = 30.0
    memory_bytes: int = 256 * 2**20


class Job(NamedTuple):
    """Runs `code`, and then evaluates `expression`, which also sees the names of `values`."""

    code: str
    expression: str
    values: dict[str, Any]


def assertion(row: Row, *, code: str | None = None, arguments: Arguments | None = None) -> Job:
    """The row's assertion, with other code or other arguments if they are given."""
    call, values = row.call, {"_output": literal(row.output)}
    if arguments is not None:
        call = "f(*_positional, **_named)"
        values |= {"_positional": arguments.positional, "_named": arguments.named}
    return Job(row.code if code is None else code, f"{call} == _output", values)


def hold(assertions: Iterable[Job], limits: Limits = Limits()) -> list[bool]:  # noqa: B008
    return [result == "True" for result in evaluate(list(assertions), limits)]


def evaluate(jobs: Sequence[Job], limits: Limits = Limits()) -> list[str | None]:  # noqa: B008
    """The repr of each job's value, or None if it raised or passed a limit."""
    request = marshal.dumps((tuple(limits), [tuple(job) for job in jobs]))
    try:
        done = subprocess.run(
            _COMMAND,
            input=request,
            capture_output=True,
            check=True,
            cwd="/",
            env=_ENVIRONMENT,
            timeout=limits.wall_seconds * (len(jobs) + 1),
            start_new_session=True,  # Ctrl-C must not turn into a failed assertion
        )
    except (OSError, subprocess.SubprocessError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()
        raise EnvError(
            f"The process that runs CRUXEval's code failed: {said[-300:] or error}. It needs a "
            "system that can fork and limit a process's memory, such as Linux."
        ) from error
    return [result or None for result in marshal.loads(done.stdout)]
