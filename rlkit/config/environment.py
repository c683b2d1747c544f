"""The environment as a command line names it, for runs whose checkpoint cannot make its own."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.config.arguments import to_arguments
from rlkit.config.settings import Setting
from rlkit.env.makers import registered
from rlkit.env.recipe import paths_in

_OPTIONS = ("env_kwargs", "wrappers")


@dataclass(frozen=True)
class NamedEnv:
    """An id, with its `env_kwargs` and `wrappers`. Without an id, it is the checkpoint's env."""

    id: str | None
    options: Mapping[str, Any]

    @staticmethod
    def among(env: str, arguments: Mapping[str, Any]) -> "NamedEnv":
        return NamedEnv(env, {key: arguments[key] for key in _OPTIONS if key in arguments})

    @staticmethod
    def takes(setting: Setting) -> bool:
        return setting.key[0] in _OPTIONS

    @staticmethod
    def from_settings(env: str | None, settings: Sequence[Setting]) -> "NamedEnv":
        for setting in settings:
            if not NamedEnv.takes(setting):
                raise ConfigError(
                    f"{setting.origin}: a trained agent keeps its options. "
                    "Only env_kwargs, wrappers and the backbone can be set here, and to resume, "
                    "the logger and where the work is done, such as num_actors."
                )
            if env is None:
                raise ConfigError(f"{setting.origin} applies to the env in --env. Give that too.")
        return NamedEnv(env, to_arguments(settings, {}))

    @property
    def has_own_wrappers(self) -> bool:
        wrappers = self.options.get("wrappers") or ()
        return any(":" in str(w.get("name") if isinstance(w, dict) else w) for w in wrappers)

    @property
    def imports_code(self) -> bool:
        """Whether it names a module, which a checkpoint is not trusted to import."""
        return (":" in (name := self.id or "") and not registered(name)) or self.has_own_wrappers

    @property
    def names_paths(self) -> bool:
        """Whether an option is a path, which a checkpoint is not trusted to give back."""
        return any(paths_in(self.options))

    def allow_local_modules(self) -> None:
        """Lets `my_envs:Maze-v0` find my_envs.py in the working directory, as `python -m` would."""
        if self.imports_code and str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))

    def flags(self) -> str:
        """The flags that name this env again, after a space. Empty without an id."""
        if self.id is None:
            return ""
        words = ["--env", self.id]
        if self.has_own_wrappers or self.names_paths:  # the checkpoint gives back any other options
            for key, value in self.options.items():
                words += ["--set", f"{key}={json.dumps(value, ensure_ascii=False)}"]
        return f" {shlex.join(words)}"
