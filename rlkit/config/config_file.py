"""Reads a TOML file of settings, in whatever form an editor saved it."""

import codecs
import re
import tomllib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.slots import SLOTS
from rlkit.config.settings import Key, Setting, fold, leaves
from rlkit.config.values import MAX_DEPTH, MAX_DIGITS, parse_value

MAX_BYTES = 64 * 1024
_MARKS = (  # UTF-32's little-endian mark starts with UTF-16's, so it comes first
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?(?:"{3,5}|\\?\Z)|"(?:\\[^\n]|[^"\\\n])*"?'''  # strings with escapes
    r"""|'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?"""  # strings without
    r"|#[^\n]*|[][{}.,=\n]",
    re.DOTALL,
)
_ODD_SPACE = re.compile(rf"({_TOKEN.pattern})|[^\S\t\n ]", re.DOTALL)  # as web pages have


def read_config(path: Path, empty_tables: bool = False) -> list[Setting]:
    """The file's settings, each with its line. With `empty_tables`, each of those is one too."""
    text = _ODD_SPACE.sub(lambda match: match[1] or " ", _read_text(path))
    statements = list(_statements(text, path))
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        raise _syntax_error(path, text, statements, error) from None
    lines = _lines_of_keys(statements)
    settings = []
    for key, value in leaves(document, empty_tables=empty_tables):
        origin = f"{path}, line {lines[key]}"
        _check_plain(value, origin, len(key))
        if "env_kwargs" in map(fold, key) and _is_quoted_literal(value):
            warnings.warn(
                f"{origin}: the env gets the text {value!r}. If it is not meant as text, "
                "remove the quotes.",
                RlkitWarning,
                stacklevel=2,
            )
        settings.append(Setting(key, value, origin))
    if not settings:
        warnings.warn(f"{path} holds no settings.", RlkitWarning, stacklevel=2)
    return settings


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(
            f"The config file {path} cannot be read: {error.strerror}. Check the path."
        ) from None
    if len(data) > MAX_BYTES:
        raise ConfigError(
            f"{path} is larger than {MAX_BYTES // 1024} KiB, the limit for a config file. "
            "Check that it is the right file."
        )
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ConfigError(
            f"{path}, line {line}: this is not {encoding.upper()} text. Save the file as UTF-8."
        ) from None
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")) + "\n"


def _encoding(data: bytes) -> str:
    for marks, encoding in _MARKS:
        if data.startswith(marks):
            return encoding
    if 0 in data[:2]:  # UTF-16 without its mark: a TOML file starts with an ASCII character
        return "utf-16-le" if data[0] else "utf-16-be"
    return "utf-8"


def _statements(text: str, path: Path) -> Iterator[tuple[int, str]]:
    """Each header or assignment, with its first line. Deep nesting is refused before parsing."""
    start = brackets = dots = 0
    line = first_line = 1
    for token in _TOKEN.finditer(text):
        mark = token[0]
        brackets += (mark in ("[", "{")) - (mark in ("]", "}"))
        dots = 0 if mark in (",", "=", "\n") else dots + (mark == ".")
        if brackets > MAX_DEPTH or dots >= MAX_DEPTH:
            raise _too_deep(f"{path}, line {line}")
        line += mark.count("\n")
        if mark == "\n" and brackets <= 0:
            yield first_line, text[start : token.end()]
            start, first_line = token.end(), line
    if text[start:]:
        yield first_line, text[start:]


def _lines_of_keys(statements: list[tuple[int, str]]) -> dict[Key, int]:
    lines: dict[Key, int] = {}
    table: Key = ()
    for line, statement in statements:
        parsed = tomllib.loads(statement)
        if statement.lstrip().startswith("["):
            table = ()
            while isinstance(parsed, dict) and parsed:
                ((name, parsed),) = parsed.items()
                table = (*table, name)
            lines.setdefault(table, line)
        else:
            lines.update({key: line for key, _ in leaves(parsed, table, bool(parsed))})
    return lines


def _syntax_error(
    path: Path, text: str, statements: list[tuple[int, str]], error: ValueError
) -> ConfigError:
    why, _, place = str(error).partition(" (at ")
    line = int(found[1]) if (found := re.match(r"line (\d+)", place)) else 0
    if not line:  # an unclosed string or bracket runs to the end, and a huge integer has no place
        line = next((n for n, statement in statements if not _parses(statement)), 1)
    quoted = text.split("\n")[line - 1].strip()
    advice = _advice(quoted, is_clash=why.startswith("Cannot"))
    return ConfigError(f"{path}, line {line}: {why:.80} in {quoted!r:.80}. {advice}")


def _advice(line: str, *, is_clash: bool) -> str:
    if is_clash:
        table = re.match(r"\[\s*(\w+)\s*\]|(\w+)\.", line)
        if table and fold(slot := table[1] or table[2]) in SLOTS:
            return f'Give each key once. Beside its options, a module is {slot}.name = "...".'
        return "Give each key once."
    value = line.partition("=")[2].partition("#")[0].strip()
    if value.lower() in ("none", "null"):
        return 'TOML has no null: write "none", in quotes.'
    if re.fullmatch(r"[-+]?\.?\d[\d.,_*eE+-]*[kKM]?", value) and len(value) < MAX_DIGITS:
        return "Write a number as 0.99, 3e-4 or 1_000_000, and a list in [brackets]."
    if re.match("[“”‘’]", value):
        return 'Use straight "quotes".'
    return (
        'In TOML, write key = value, with text and schedules in "quotes", lists in [brackets], '
        "and true and false in lower case."
    )


def _parses(statement: str) -> bool:
    try:
        tomllib.loads(statement)
    except ValueError:
        return False
    return True


def _check_plain(value: Any, origin: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep(origin)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_plain(item, origin, depth + 1)
    elif isinstance(value, int) and abs(value) >= 10**MAX_DIGITS:
        raise ConfigError(f"{origin}: a number has over {MAX_DIGITS} digits, the limit. Check it.")
    elif not isinstance(value, int | float | str):
        raise ConfigError(f"{origin}: {value} reads as a date or time. If it is text, quote it.")


def _is_quoted_literal(value: Any) -> bool:
    """Whether this is a number, true or false in quotes. An env's options declare no types."""
    is_word = isinstance(value, str) and re.fullmatch(r"[\w.+-]+", value)
    return bool(is_word) and isinstance(parse_value(value), int | float)


def _too_deep(origin: str) -> ConfigError:
    return ConfigError(f"{origin}: this nests over {MAX_DEPTH} deep, the limit. Flatten it.")
