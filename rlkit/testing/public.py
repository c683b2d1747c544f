"""Finds where a plugin leans on rlkit's insides, which may change in any release."""

import ast
import importlib
import importlib.util
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType

from rlkit.common.errors import ConfigError

_CORE = Path(__file__).parent.parent
_NAMED_TUPLE = {"_asdict", "_replace", "_fields", "_make"}
_BY_NAME = {"getattr", "setattr", "hasattr", "delattr"}
_IMPORTERS = {"import_module", "resolve_name", "__import__"}
_LAZY_PATH = re.compile(r"rlkit(\.\w+)+:\w+(\.\w+)*")  # as `registry.add` takes one


def private_uses(package: ModuleType | str | Path) -> list[str]:
    """Each use of something private in a package or a folder of code, as "file:line: what".

    A name is public if the module that it is taken from lists it in `__all__`. An attribute is
    private if it starts with an underscore and one of rlkit's classes has it.
    """
    files = [file for root in _roots(package) for file in _code_in(root)]
    if not files:
        raise ConfigError(f"There is no Python code in {package}. Give a package or its folder.")
    return [
        f"{file}:{line}: {what}"
        for file in files
        for line, what in sorted(set(_uses(ast.parse(file.read_bytes(), file))))
    ]


def _roots(package: ModuleType | str | Path) -> list[Path]:
    """A plugin may be one file among others, or a package without an `__init__`."""
    if not isinstance(package, ModuleType):
        return [Path(package)]
    places = getattr(package, "__path__", None) or [getattr(package, "__file__", None)]
    return [Path(place) for place in places if place]


def _code_in(root: Path) -> list[Path]:
    return [root] if root.is_file() else sorted(root.rglob("*.py"))


def _uses(tree: ast.Module) -> Iterator[tuple[int, str]]:
    bound: dict[str, str] = {}  # what each imported name stands for
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for local, meant, imported in _imports(node):
                bound[local] = meant
                if not _is_public(imported):
                    yield node.lineno, f"{imported} is not public"
    inner = {node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node not in inner:
            head, _, rest = ast.unparse(node).partition(".")
            is_dotted = head in bound and all(map(str.isidentifier, rest.split(".")))
            if is_dotted and not _is_public(name := f"{bound[head]}.{rest}"):
                yield node.lineno, f"{name} is not public"
        for line, name in _named_in_strings(node):
            if not _is_public(name):
                yield line, f"{name} is not public"
        for line, name in _attributes(node):
            if name in _private_attributes():
                yield line, f"{name} is a private attribute of one of rlkit's classes"


def _imports(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str, str]]:
    """The name that each part binds, what that stands for, and what is imported."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name
        elif not node.level:
            name = f"{node.module}.{alias.name}".removesuffix(".*")
            yield alias.asname or alias.name, name, name


def _named_in_strings(node: ast.AST) -> Iterator[tuple[int, str]]:
    """What `node` imports by a string, as a dotted name."""
    match node:
        case ast.Constant(str(path)) if _LAZY_PATH.fullmatch(path):
            yield node.lineno, path.replace(":", ".")
        case ast.Call(
            ast.Name(function) | ast.Attribute(_, function), [ast.Constant(str(path)), *_]
        ):
            if function in _IMPORTERS:
                yield node.lineno, path.replace(":", ".")


def _is_public(dotted: str) -> bool:
    module, *rest = dotted.split(".")
    if module != "rlkit":
        return module != "rlkit_native"
    while rest and rest[0] not in _exports(module) and _is_module(module, rest[0]):
        module += f".{rest.pop(0)}"
    return rest[0] in _exports(module) if rest else bool(_exports(module))


def _exports(module: str) -> list[str]:
    return getattr(importlib.import_module(module), "__all__", [])


def _is_module(package: str, name: str) -> bool:
    is_package = hasattr(importlib.import_module(package), "__path__")
    return is_package and importlib.util.find_spec(f"{package}.{name}") is not None


def _attributes(node: ast.AST) -> Iterator[tuple[int, str]]:
    """Those that `node` reads, writes or defines."""
    match node:
        case ast.Attribute():
            yield node.lineno, node.attr
        case ast.Call(ast.Name(function), [_, ast.Constant(str(name)), *_]) if function in _BY_NAME:
            yield node.lineno, name
        case ast.Subscript(
            ast.Call(ast.Name("vars")) | ast.Attribute(_, "__dict__"), ast.Constant(str(name))
        ):
            yield node.lineno, name
        case ast.ClassDef():
            for member in node.body:
                match member:
                    case ast.FunctionDef(name) | ast.AnnAssign(ast.Name(name)):
                        yield member.lineno, name
                    case ast.Assign([ast.Name(name)]):
                        yield member.lineno, name


@cache
def _private_attributes() -> frozenset[str]:
    trees = (ast.parse(file.read_bytes()) for file in _CORE.rglob("*.py"))
    names = {name for tree in trees for node in ast.walk(tree) for _, name in _attributes(node)}
    return frozenset(n for n in names - _NAMED_TUPLE if n[:1] == "_" and not n.endswith("__"))
