"""Fills in the templates, and writes them where they replace nothing."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from importlib.resources import files
from pathlib import Path
from string import Template

from rlkit.cli.scaffold.examples import EXAMPLES
from rlkit.cli.scaffold.naming import Names
from rlkit.common.errors import ConfigError
from rlkit.common.version import __version__
from rlkit.plugin import API_VERSION


def source_file(names: Names, kind: str) -> str:
    return f"src/{names.module}/{kind}.{'toml' if kind == 'recipe' else 'py'}"


def next_steps(names: Names, kind: str) -> list[str]:
    """The commands that install, test and try the plugin, from its folder."""
    lines = ('pip install -e ".[test]"', "pytest", *EXAMPLES[kind].commands)
    return [Template(line).substitute(kind=kind, name=names.registered) for line in lines]


def render(names: Names, kind: str) -> dict[str, str]:
    """The text of each file, by its path in the package's folder."""
    source, cls = source_file(names, kind), names.class_for(kind)
    if re.search(rf"\b{cls}\b", _template(kind, "example")):  # such as its own base
        cls = f"My{cls}"
    fields = {
        "kind": kind,
        "name": names.registered,
        "module": names.module,
        "package": names.package,
        "cls": cls,
        "source": source,
        "target": ":recipe.toml" if kind == "recipe" else f".{kind}:{cls}",
        "summary": EXAMPLES[kind].summary,
        "needs": f"{EXAMPLES[kind].needs}>={__version__}",
        "steps": "\n".join(next_steps(names, kind)),
        "api": API_VERSION,
    }
    templates = {
        "pyproject.toml": "pyproject",
        "README.md": "readme",
        f"src/{names.module}/__init__.py": "hook",
        source: "example",
        "tests/test_contract.py": "test_contract",
        f"tests/test_{kind}.py": "test",
    }
    texts = {
        path: Template(_template(kind, name)).substitute(fields) for path, name in templates.items()
    }
    return texts | {f"src/{names.module}/py.typed": ""}


def write_new(folder: Path, texts: Mapping[str, str]) -> None:
    """Writes all the files, or none."""
    if there := [name for name in texts if os.path.lexists(folder / name)]:
        raise ConfigError(
            f"{folder} already has {', '.join(there)}, so nothing was written. "
            "Give another folder as --out."
        )
    try:
        with ExitStack() as undo:
            for name, text in texts.items():
                path = folder / name
                for parent in (parent for parent in reversed(path.parents) if not parent.is_dir()):
                    parent.mkdir()
                    undo.callback(_remove, parent)
                with path.open("x", encoding="utf-8") as file:
                    undo.callback(_remove, path)
                    file.write(text)
            undo.pop_all()
    except OSError as error:
        raise ConfigError(
            f"Cannot write to {folder}: {error}. Give another folder as --out."
        ) from error


def _template(kind: str, name: str) -> str:
    """The kind's own, or else the one that all kinds share."""
    root = files("rlkit.cli.scaffold") / "templates"
    own, shared = (root / folder / f"{name}.tmpl" for folder in (kind, "package"))
    return (own if own.is_file() else shared).read_text("utf-8")


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()
