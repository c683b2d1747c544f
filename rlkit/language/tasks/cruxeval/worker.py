"""The sandbox's process: reads jobs, runs each in a fork of its own, and writes the results.

It is run as a script, and imports little so that it starts quickly.
"""

import marshal
import os
import resource
import signal
import sys

_MOST_RESULT_BYTES = 4_096
_READY = b"+"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_HARMLESS = {"builtins.id", "exec", "import", "marshal.loads", "os.listdir", "sys._getframe"}


def main() -> None:
    os.environ.clear()
    limits, jobs = marshal.loads(sys.stdin.buffer.read())
    sys.stdout.buffer.write(marshal.dumps([forked(job, limits) for job in jobs]))


def forked(job: tuple, limits: tuple) -> str:
    source, sink = os.pipe()
    if (child := os.fork()) == 0:
        try:
            lines, *others = limits
            limit(*others)
            os.write(sink, _READY)
            os.write(sink, run(lines, *job).encode()[:_MOST_RESULT_BYTES])
        finally:
            os._exit(0)
    os.close(sink)
    os.waitpid(child, 0)
    written = os.read(source, len(_READY) + _MOST_RESULT_BYTES)
    os.close(source)
    if not written:
        sys.exit("the limits could not be set")
    return written.removeprefix(_READY).decode(errors="replace")


def limit(cpu_seconds: float, wall_seconds: float, memory_bytes: int) -> None:
    os.closerange(0, 3)
    sys.stdin = sys.stdout = sys.stderr = None
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for timer, alarm, seconds in (
        (signal.ITIMER_PROF, signal.SIGPROF, cpu_seconds),
        (signal.ITIMER_REAL, signal.SIGALRM, wall_seconds),
    ):
        signal.signal(alarm, signal.SIG_DFL)
        signal.setitimer(timer, seconds)
    resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    for kind in (resource.RLIMIT_FSIZE, resource.RLIMIT_NPROC, resource.RLIMIT_CORE):
        resource.setrlimit(kind, (0, 0))


def run(lines: int, code: str, expression: str, values: dict) -> str:
    program, question = compile(code, "<code>", "exec"), compile(expression, "<call>", "eval")

    def count(*_: object):  # type: ignore[no-untyped-def]  # noqa: ANN202
        nonlocal lines
        if (lines := lines - 1) < 0:
            os._exit(0)
        return count

    sys.settrace(count)
    sys.addaudithook(refuse)
    names = {"__name__": "row", **values}
    exec(program, names)
    return repr(eval(question, names))


def refuse(event: str, details: tuple) -> None:
    """Allows what importing from the standard library takes, which text encodings need."""
    if event == "open":
        path, _, flags = details
        allowed = str(path).startswith(tuple(sys.path)) and not flags & _WRITING
    elif event == "compile":  # or else an eval in the code could run an argument
        allowed = str(details[1]).endswith(".py")
    else:
        allowed = event in _HARMLESS
    if not allowed:
        raise PermissionError(event)


if __name__ == "__main__":
    main()
