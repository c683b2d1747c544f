"""Builds proposed configs as `rlkit train` would, in the process that `sandbox` starts for it."""

import argparse
import json
import os
import re
import shlex
import sys
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path
from typing import Any, NoReturn

from rlkit.common.errors import ConfigError, MissingExtraError, RlkitError, RlkitWarning
from rlkit.common.orphans import when_orphaned
from rlkit.config.building import Blueprint, gather
from rlkit.config.settings import traced_to
from rlkit.copilot.screening import UnsafeError, screen

_NETWORK = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")
_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.truncate")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. Write rlkit train AGENT ENV --steps N --set KEY=VALUE.")


def parser() -> argparse.ArgumentParser:
    """The arguments of `rlkit train`."""
    train = _Parser(add_help=False, allow_abbrev=False)
    for name in ("agent", "env"):
        train.add_argument(name, metavar=name.upper())
    for flag in ("--steps", "--seed", "--out", "--from"):
        train.add_argument(flag)
    for flag in ("--set", "--config"):
        train.add_argument(flag, action="append", default=[])
    train.add_argument("--no-recipe", action="store_true")
    return train


def build(command: str, toml: str | None) -> None:
    """`toml` stands for the file that the command names. No file of the user's is read."""
    given = parser().parse_args(shlex.split(command)[2:])
    for flag in ("out", "from"):
        if getattr(given, flag) is not None:
            raise UnsafeError(f"--{flag} would read or write files. Leave it out.")
    if len(given.config) > (toml is not None):
        raise UnsafeError("--config would read a file that is not in the answer. Use --set.")
    with tempfile.TemporaryDirectory() as scratch:
        with chdir(scratch):
            files = [] if toml is None else [Path("config.toml")]
            for file in files:
                file.write_text(toml or "", "utf-8")
            settings = gather(files, given.set, {"steps": given.steps, "seed": given.seed})
        screen({"env": given.env})
        for setting in settings:
            screen(_nested(setting.key, setting.value))
        plan = Blueprint.of(given.agent, given.env, settings, use_recipe=not given.no_recipe)
        screen(plan.arguments)  # as they are now read, and with a recipe's
        plan.arguments.pop("steps", None)
        if re.fullmatch(r"cuda(:\d+)?", str(plan.arguments.get("device"))):
            plan.arguments["device"] = "cpu"
            warnings.warn("It was built on the CPU, not on a GPU.", RlkitWarning, stacklevel=1)
        run_dir = Path(scratch, "run")  # some options need one, though only training fills it
        with traced_to(plan.settings), plan.cls(given.env, run_dir=run_dir, **plan.arguments) as a:
            a.check_modules()


def _nested(key: tuple[str, ...], value: Any) -> dict[str, Any]:
    return {key[0]: _nested(key[1:], value) if key[1:] else value}


class _Guard:
    """An audit hook, for an env or a plugin that does what its options did not show."""

    def __init__(self) -> None:
        self.scratch, self.stopped = Path(tempfile.gettempdir()).resolve(), ""

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _NETWORK:
            self.stopped = "Building it would reach a server."
        elif (event == "open" and arguments[2] & _WRITING) or event in _CHANGES:
            paths = arguments[: 1 + (event == "os.rename")]
            in_open_folder = event in ("os.remove", "os.rmdir") and arguments[1] != -1
            if in_open_folder or all(self._allows(event, path) for path in paths):
                return
            self.stopped = "Building it would write files."
        else:
            return
        raise UnsafeError(self.stopped)

    def _allows(self, event: str, given: Any) -> bool:
        if isinstance(given, int) or given == os.devnull:
            return True
        path = Path(os.fsdecode(given)).resolve()
        return path.is_relative_to(self.scratch) or (event == "os.mkdir" and path.is_dir())


def _verdict(guard: _Guard, command: str, toml: str | None) -> tuple[str, str]:
    guard.stopped = ""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RlkitWarning)
        try:
            build(command, toml)
        except (UnsafeError, MissingExtraError) as error:
            verdict = "refused", str(error)
        except RlkitError as error:
            verdict = "failed", str(error)
        except (Exception, SystemExit) as error:
            verdict = "failed", f"{type(error).__name__}: {error}"
        else:
            said = (str(w.message) for w in caught if issubclass(w.category, RlkitWarning))
            verdict = "built", " ".join(s for s in said if not s.startswith("The plugin "))
    return ("refused", guard.stopped) if guard.stopped else verdict


def main(parent: int, request: Path, results: Path) -> None:
    """Writes a line of JSON for each trial, as soon as it ends."""
    # If the parent is killed, nothing watches this process's memory any more.
    when_orphaned(parent, lambda: os._exit(1), every=0.05)
    asked = json.loads(request.read_bytes())
    with results.open("a", buffering=1) as out:
        sys.addaudithook(guard := _Guard())
        for command, toml in asked:
            print(json.dumps(_verdict(guard, command, toml)), file=out)


if __name__ == "__main__":
    main(int(sys.argv[1]), *map(Path, sys.argv[2:]))
