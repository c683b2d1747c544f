"""Changes one operator, constant, variable, method or function of a program."""

import ast
import random
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rlkit.language.tasks.cruxeval.literals import parse
from rlkit.language.tasks.cruxeval.rows import read_rows

_DRAWS = 400

#: The values that each kind of site has in the data, as often as it has them.
Usage = dict[Hashable, list[Any]]


class Site(NamedTuple):
    """A field of a node, which can take the value of any other site of its kind."""

    node: Any
    field: str
    kind: Hashable

    @property
    def value(self) -> Any:
        return getattr(self.node, self.field)


class Edit(NamedTuple):
    site: Site
    value: Any


class Program:
    """Its text always comes from the tree, so that layout never shows which line was changed."""

    def __init__(self, code: str) -> None:
        self._tree = parse(code)

    def text(self, *edits: Edit) -> str:
        before = [Edit(edit.site, edit.site.value) for edit in edits]
        _apply(edits)
        text = ast.unparse(self._tree)
        _apply(before)
        return text

    def edits(self, usage: Usage, draw: random.Random) -> Iterator[Edit]:
        """Distinct edits. A value is drawn as often as it is used, so a wrong one looks usual."""
        sites, seen = list(_sites(self._tree)), {self.text()}
        for site in draw.choices(sites, k=_DRAWS) if sites else ():
            values = self._variables(site.node) if site.kind == "variable" else usage[site.kind]
            edit = Edit(site, draw.choice(values))
            if (text := self.text(edit)) not in seen:
                seen.add(text)
                yield edit

    def _variables(self, use: ast.Name) -> list[str]:
        """This one, and those that are set on an earlier line."""
        names = [use.id]
        for node in ast.walk(self._tree):
            match node:
                case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                    if node.lineno < use.lineno and name not in names:
                        names.append(name)
        return names


@cache
def usage_in(path: Path) -> Usage:
    usage = defaultdict(list)
    for row in read_rows(path):
        for site in _sites(parse(row.code)):
            usage[site.kind].append(site.value)
    return usage


def _apply(edits: Iterable[Edit]) -> None:
    for site, value in edits:
        setattr(site.node, site.field, value)


def _sites(node: ast.AST, parent: ast.AST | None = None) -> Iterator[Site]:
    place = type(parent).__name__
    called = isinstance(parent, ast.Call) and parent.func is node
    arity = len(parent.args) if isinstance(parent, ast.Call) else None
    match node:
        case ast.Compare(ops=[operator]):
            yield Site(node, "ops", ("comparison", isinstance(operator, ast.In | ast.NotIn)))
        case ast.BinOp() | ast.AugAssign() | ast.BoolOp():
            yield Site(node, "op", type(node).__name__)
        case ast.Constant(value=value):
            yield Site(node, "value", (type(value).__name__, place))
        case ast.Attribute(attr=name) if called:
            yield Site(node, "attr", (arity, *(hasattr(kind, name) for kind in (str, list, dict))))
        case ast.Name() if called:
            yield Site(node, "id", ("function", arity))
        case ast.Name(ctx=ast.Load()):
            yield Site(node, "id", "variable")
    for child in ast.iter_child_nodes(node):
        yield from _sites(child, node)
