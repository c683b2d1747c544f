"""Runs a kind's contract on one target, or on all that a plugin registers."""

import importlib
import inspect
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from rlkit.common.errors import ConfigError, MissingExtraError, RlkitError, suggest
from rlkit.plugin import registry
from rlkit.plugin.entry import Entry
from rlkit.plugin.packages import canonical
from rlkit.testing.report import BreachError, ContractError, Failure, InapplicableError, Report

Names = str | Iterable[str]
_CORE = Path(__file__).parents[1]


def clauses(kind: str) -> list[str]:
    """The names of the clauses in a kind's contract, in the order that they run."""
    return list(_contract(kind))


def check(
    kind: str, target: Any, /, *, only: Names | None = None, skip: Names = (), **how: Any
) -> Report:
    """Holds `target` to the contract of its kind, and raises ContractError with all that it breaks.

    `target` is a registered name, a dict of a name and options, a class or an instance. `only` and
    `skip` name clauses. `how` gives what the target needs: `env` (an id or a function) or
    `observation_space` and `action_space`, `agent`, `steps`, `tolerance`, `export` (its options),
    `load` (for an exporter's files), and any argument of the agent's.
    """
    __tracebackhide__ = True
    from rlkit.testing.subject import Subject  # here, so that `private_uses` needs no torch

    contract = _contract(kind)
    wanted = list(contract) if only is None else _named(kind, only)
    skipped = _named(kind, skip)
    if not wanted:
        raise ConfigError("only is empty, so nothing would be checked. Name a clause.")
    first_error: Exception | None = None
    with Subject(kind, target, how) as subject:
        report = Report(kind, subject.name)
        for name, clause in contract.items():
            if name not in wanted:
                continue
            if name in skipped:
                report.skipped.append(name)
                continue
            try:
                with subject.tidily():
                    clause(subject)
            except InapplicableError as reason:
                report.inapplicable[name] = str(reason)
            except Exception as error:
                report.broken[name] = Failure(_expectation(clause), *_explain(name, error))
                if not isinstance(error, BreachError):
                    first_error = first_error or error
                if name == "builds":  # each of the others would only say the same
                    break
            else:
                report.passed.append(name)
        report.setting = subject.setting
    if report.broken:
        raise ContractError([report]) from first_error
    return report


def check_plugin(
    package: str, how: Mapping[str, Mapping[str, Any]] | None = None, /
) -> list[Report]:
    """Runs `check` on all that an installed plugin registers, and raises one ContractError.

    `how` has `check`'s arguments for those that need any, under "name" or "kind:name". Among
    them, `options` are the target's own.
    """
    __tracebackhide__ = True
    entries, how = _entries_of(package), how or {}
    known = [key for e in entries for key in (e.name, f"{e.kind}:{e.name}")]
    for key in how.keys() - set(known):
        raise ConfigError(f"{package} registers nothing called {key!r}. {suggest(key, known)}")
    reports = []
    for entry in entries:
        given = {**how.get(entry.name, {}), **how.get(f"{entry.kind}:{entry.name}", {})}
        target = {"name": entry.qualified, **given.pop("options", {})}
        try:
            reports.append(check(entry.kind, target, **given))
        except ContractError as error:
            reports += error.reports
    if broken := [report for report in reports if report.broken]:
        raise ContractError(broken)
    return reports


def _contract(kind: str) -> dict[str, Callable[[Any], None]]:
    registry.entries(kind)  # refuses a kind that there is not
    module = importlib.import_module(f"rlkit.testing.contracts.{kind}")
    return {clause.__name__: clause for clause in module.CLAUSES}


def _named(kind: str, given: Names) -> list[str]:
    names, known = [given] if isinstance(given, str) else list(given), clauses(kind)
    for name in names:
        if name not in known:
            raise ConfigError(
                f"The {kind} contract has no clause {name!r}. {suggest(str(name), known)}"
            )
    return names


def _expectation(clause: Callable[[Any], None]) -> str:
    """A clause's docstring says what it expects."""
    return " ".join((inspect.getdoc(clause) or clause.__name__).split())


def _explain(clause: str, error: Exception) -> tuple[str, str]:
    if isinstance(error, BreachError):
        return error.found, error.cause
    if isinstance(error, MissingExtraError):
        return f"It could not run. {error}", f"A missing package. To do without: skip={clause!r}."
    found = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
    if isinstance(error, RlkitError):
        return found, "The fault that this error names."
    frames = traceback.extract_tb(error.__traceback__)
    outside = [f for f in frames if "site-packages" not in f.filename]
    own = [f for f in outside if not Path(f.filename).is_relative_to(_CORE)]
    frame = (own or outside or frames)[-1]
    return found, f"A fault in {frame.name}, at {frame.filename}:{frame.lineno}: {frame.line}"


def _entries_of(package: str) -> list[Entry]:
    name, plugins = canonical(package), {plugin.name: plugin for plugin in registry.plugins}
    if name not in plugins:
        raise ConfigError(
            f"There is no plugin {package!r}. {suggest(name, plugins)} A plugin must be installed, "
            "with an entry point in the group rlkit."
        )
    if not (entries := registry.added_by(name)):
        raise ConfigError(f"{name} registers nothing, so nothing is checked.{registry.absences()}")
    return entries
