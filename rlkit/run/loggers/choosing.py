"""The short ways to ask for several loggers, and to change one among them."""

from collections.abc import Mapping, Sequence
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.common.options import declared_options
from rlkit.plugin import registry
from rlkit.plugin.specs import make_members
from rlkit.run.loggers.base import Logger
from rlkit.run.loggers.several import Several, members_of


def combined(given: Any, present: Logger | None) -> Any:
    """The logger that a list or a table of loggers stands for. Anything else is left as it is.

    A table maps names to options, to True or to False. It changes the loggers that are `present`,
    or those that it lists under "name".
    """
    if isinstance(given, list | tuple):
        return _as_one(_made(given))
    if not isinstance(given, Mapping):
        return given
    table = dict(given)
    named = table.pop("name", None)
    if "name" in given and not isinstance(named, str | list | tuple):
        return given
    if isinstance(named, list | tuple):
        members = _made([_with_options(one, table) for one in named])
    elif named is None and isinstance(present, Several) and "members" not in table:
        members = [member.fresh() for member in members_of(present)]
    else:  # at most one logger, whose own options may be in the table too
        cls = registry.get("logger", named) if isinstance(named, str) else present and type(present)
        known = declared_options(cls.__init__)[0] if cls else {}
        own = {k: x for k, x in table.items() if k in known or not registry.matches("logger", k)}
        if len(own) == len(table):
            return given
        table = {key: options for key, options in table.items() if cls is None or key not in own}
        if named is not None:
            members = _made([{**own, **_with_options(named, table)}])
        else:
            members = [type(present)(**{**present.config, **own})] if present else []
    for name, options in table.items():
        members = _changed(members, str(name), options)
    return _as_one(members)


def is_a_change(given: Any) -> bool:
    """Whether `given` adjusts the present loggers, which then keep their state."""
    return isinstance(given, Mapping) and "name" not in given


def hand_over(old: Logger | None, new: Logger | None) -> None:
    """Lets each new logger go on from the old one of its class."""
    before = members_of(old)
    for member in members_of(new):
        if alike := [other for other in before if type(other) is type(member)]:
            before.remove(alike[0])
            member.succeed(alike[0])


def _made(given: Sequence[Any]) -> list[Logger]:
    return make_members("A list of loggers", Logger, given) if given else []


def _with_options(one: Any, table: Mapping[str, Any]) -> Any:
    """A logger may need its options to be made at all."""
    if not isinstance(one, str):
        return one
    options = table.get(one)
    return {**(options if isinstance(options, Mapping) else {}), "name": one}


def _changed(members: list[Logger], name: str, options: Any) -> list[Logger]:
    cls = registry.get("logger", name)
    if options is False or options is None:
        return [member for member in members if type(member) is not cls]
    if options is not True and not isinstance(options, Mapping):
        raise ConfigError(
            f"logger.{name} must be true, false or a table of its options, but got {options!r}."
        )
    options = {} if options is True else options
    if all(type(member) is not cls for member in members):
        return [*members, cls(**options)]
    return [cls(**{**m.config, **options}) if type(m) is cls else m for m in members]


def _as_one(members: list[Logger]) -> Logger | None:
    return Several(members) if len(members) > 1 else members[0] if members else None
