"""Reads values out of what a model wrote. Nothing here runs any of it."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

MOST_CHARACTERS = 4_096
MOST_DEPTH = 32
_TAGGED = re.compile(r"\[ANSWER\](.*?)(?:\[/ANSWER\]|\Z)", re.DOTALL | re.IGNORECASE)
_FENCED = re.compile(r"```[\w+-]*[ \t\r]*\n(.*?)(?:```|\Z)", re.DOTALL)
_QUOTED = re.compile(r"`([^`\n]+)`")
_CALL = re.compile(r"\bf\(.*")


class Arguments(NamedTuple):
    positional: tuple[Any, ...]
    named: dict[str, Any]


def output_in(reply: str) -> Any:
    """A bare literal, or the one in `assert f(...) == literal`. Raises ValueError without one."""
    return _first_read(reply, _output)


def arguments_in(reply: str) -> Arguments:
    """The literals of a call of f, or a bare list of them. Raises ValueError without any."""
    return _first_read(reply, _arguments)


def parse(source: str) -> ast.Module:
    """Raises ValueError for whatever is not Python, and is silent about odd escapes."""
    if len(source) > MOST_CHARACTERS:
        raise ValueError(f"the text is longer than {MOST_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"{source!r:.60} is not Python ({error})") from None


def literal(source: str) -> Any:
    return _value(_last_expression(source))


def literal_arguments(source: str) -> Arguments:
    """`source` is what stands between the parentheses of a call."""
    return _values(_last_expression(f"f({source}\n)"))


def _first_read(reply: str, read: Callable[[str], T]) -> T:
    for passage in _passages(reply.strip()):
        if passage := passage.strip():
            with suppress(ValueError):
                return read(passage)
    raise ValueError("the reply has no literal")


def _passages(reply: str) -> Iterator[str]:
    """Where the answer may be, from the likeliest place on. Of several answers, the last counts."""
    yield reply
    for marks in (_TAGGED, _FENCED):
        if marked := marks.findall(reply):
            reply = marked[-1].strip()
            yield reply
    lines = reply.splitlines() or [""]
    yield lines[-1]
    for call in _CALL.findall(reply)[-1:]:
        yield call
        yield call.partition("`")[0].rstrip(".* ")
    yield from _QUOTED.findall(lines[-1])[-1:]
    yield lines[0]


def _output(passage: str) -> Any:
    return _value(_sides(_last_expression(passage))[1])


def _arguments(passage: str) -> Arguments:
    with suppress(ValueError):
        return _values(_sides(_last_expression(passage))[0])
    if (bare := literal_arguments(passage)) == ((), {}):
        raise ValueError("a comment is not an answer")
    return bare


def _last_expression(source: str) -> ast.expr:
    match parse(source.strip()).body:
        case [*_, ast.Assert(test=node)] | [ast.Expr(value=node)]:
            return node
    raise ValueError(f"{source!r:.60} is not an expression")


def _sides(node: ast.expr) -> tuple[ast.expr, ast.expr]:
    """The call and the value of `f(...) == value`, either way round. Anything else is both."""
    match node:
        case ast.Compare(left=left, ops=[ast.Eq()], comparators=[right]):
            if _is_call(left):
                return left, right
            if _is_call(right):
                return right, left
    return node, node


def _is_call(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "f"


def _values(node: ast.expr) -> Arguments:
    if not (isinstance(node, ast.Call) and _is_call(node)):
        raise ValueError("it is not a call of f")
    named = {word.arg: _value(word.value) for word in node.keywords if word.arg}
    if len(named) < len(node.keywords):
        raise ValueError("a keyword is repeated or unpacked")
    return Arguments(tuple(map(_value, node.args)), named)


def _value(node: ast.expr) -> Any:
    level: list[ast.AST] = [node]
    for _ in range(MOST_DEPTH + 1):
        if any(isinstance(part, ast.Constant) and part.value is ... for part in level):
            raise ValueError("... stands for something left out")
        level = [child for part in level for child in ast.iter_child_nodes(part)]
    if level:
        raise ValueError(f"a literal is nested more than {MOST_DEPTH} deep")
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, OverflowError):
        raise ValueError(f"{ast.unparse(node)!r:.60} is not a literal") from None
