"""The public API as lines of text. `python -m tests.compatibility.api` rewrites api.txt.

A line is a name, and for what can be called, its parameters as Python writes them.
"""

import ast
import importlib
import inspect
from pathlib import Path

import typer

import rlkit
from rlkit.cli import app
from rlkit.common.internal import public_modules

SNAPSHOT = Path(__file__).with_name("api.txt")


def describe(brief=False):
    """Every line. `brief` leaves out what a class has from a public base or under another name."""
    exported = dict(_exported())
    classes = {}
    for name, value in sorted(exported.items(), key=lambda item: item[0].count(".")):
        if inspect.isclass(value):
            classes.setdefault(value, []).append(name)
    lines = []
    for name, value in exported.items():
        if value_is_class := inspect.isclass(value):
            if brief and name != classes[value][0]:
                lines.append(name)
                continue
            lines += _class(name, value, classes, brief)
        elif _is_ours(type(value)) and not inspect.isroutine(value):  # such as the registry
            lines += _members(name, value, dir(value))
        lines.append(name + (_parameters(value) if value_is_class or _is_ours(value) else ""))
    return sorted([*lines, *_registered(), *_commands(typer.main.get_command(app), "rlkit")])


def breaches(promised, now):
    """What a program that relies on the lines `promised` could not do under those of `now`."""
    present = {line.partition("(")[0]: line for line in now}
    for line in promised:
        if (new := present.get(line.partition("(")[0])) is None:
            yield f"{line} is gone"
        elif "(" in line and not ("(" in new and _accepts(_parsed(new), _parsed(line))):
            yield f"{line} has become {new}"


def _exported():
    for module in map(importlib.import_module, public_modules()):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def _is_ours(value):
    return str(getattr(value, "__module__", "")).split(".")[0] == "rlkit"


def _class(name, cls, classes, brief):
    bases = [base for base in cls.__mro__[1:] if base in classes]
    for base in bases:
        if not (brief and any(base in other.__mro__[1:] for other in bases)):
            yield from (f"{name} is a {known}" for known in classes[base][: 1 if brief else None])
    told = {ancestor for base in bases for ancestor in base.__mro__} if brief else ()
    owners = [owner for owner in cls.__mro__ if _is_ours(owner) and owner not in told]
    names = {n for owner in owners for n in (*vars(owner), *inspect.get_annotations(owner))}
    yield from _members(name, cls, names)


def _members(prefix, owner, names):
    for name in names:
        value = None if name.startswith("_") else getattr(owner, name, None)
        if not name.startswith("_") and getattr(value, "internal", None) is not True:
            is_called = inspect.isroutine(value) and callable(value) and _is_ours(value)
            yield f"{prefix}.{name}{_parameters(value) if is_called else ''}"


def _parameters(function):
    if inspect.isclass(function) and inspect.isfunction(function.__init__):
        function = function.__init__
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return ""
    kept = [
        parameter.replace(annotation=parameter.empty, default=_plain(parameter.default))
        for parameter in parameters
        if parameter.name != "self"
    ]
    return str(inspect.Signature(kept)).replace("=Ellipsis", "=...")


def _plain(default):
    """A default that is no literal is recorded only as being there."""
    if default is inspect.Parameter.empty:
        return default
    try:
        return ast.literal_eval(repr(default))
    except (ValueError, SyntaxError):
        return ...


def _registered():
    for kind in rlkit.registry.kinds:
        for entry in rlkit.registry.entries(kind):
            if entry.plugin == "rlkit":
                target = None if kind == "recipe" else entry.load()
                options = _parameters(target.Options if kind == "agent" else target)
                yield f"registered {kind} {entry.name}{options}"


def _commands(command, name):
    """A command's arguments are written as parameters, and each flag has a line."""
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    listed = [f"_{n}" + ("" if p.required else "=...") for n, p in enumerate(arguments, 1)]
    flags = [p for p in command.params if p not in arguments]
    required = [p.opts[0].strip("-").replace("-", "_") for p in flags if p.required]
    yield f"command {name}({', '.join(listed + ['*'] * bool(required) + required)})"
    for flag in flags:
        value = "" if flag.is_flag else " VALUE"
        yield from (f"command {name} {text}{value}" for text in flag.opts + flag.secondary_opts)
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _parsed(line):
    """Each parameter's place (None if it has none), whether it has a keyword, and its default."""
    found = ast.parse(f"def f({line.partition('(')[2]}: pass").body[0].args
    placed = found.posonlyargs + found.args
    defaults = [None] * (len(placed) - len(found.defaults)) + found.defaults + found.kw_defaults
    table = {}
    for place, (name, default) in enumerate(zip(placed + found.kwonlyargs, defaults, strict=True)):
        table[name.arg] = (
            place if name in placed else None,
            name not in found.posonlyargs,
            default and ast.unparse(default),
        )
    stars = {"*": found.vararg, "**": found.kwarg}
    return table | {star: (None, False, "") for star, is_there in stars.items() if is_there}


def _accepts(new, old):
    """Whether every call that `old` takes means the same to `new`."""
    for name, (place, has_keyword, default) in old.items():
        if name not in new:
            return False
        kept = place in (None, new[name][0]), has_keyword <= new[name][1]
        if not all(kept) or default not in (None, new[name][2]):
            return False
    return all(
        default is not None and (place is None or "*" not in old)
        for name, (place, _, default) in new.items()
        if name not in old
    )


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(describe(brief=True)) + "\n", "utf-8")
