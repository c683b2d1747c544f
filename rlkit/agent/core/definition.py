"""Reads the class of an algorithm, and refuses what would crash later or do nothing."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rlkit.agent.core.options import ARGUMENTS
from rlkit.agent.core.slot import Slot
from rlkit.common.errors import ConfigError, suggest
from rlkit.common.module import Context, Module
from rlkit.common.options import declared_options
from rlkit.common.slots import SLOTS
from rlkit.plugin.specs import make_module

if TYPE_CHECKING:
    from rlkit.agent.core.algorithm import Algorithm

_NEEDED = ("encoder", "policy", "distribution", "storage")


def read_slots(
    owner: str, given: Mapping[str, Any], inherited: Mapping[str, Slot]
) -> dict[str, Slot]:
    """`given`, with a Slot in place of each module's name."""
    slots = {}
    for kind, value in given.items():
        if kind not in SLOTS:
            raise ConfigError(f"{owner}.slots has no place for {kind!r}. {suggest(kind, SLOTS)}")
        if isinstance(value, str | Mapping):
            slot = inherited.get(kind) or Slot(type(make_module(kind, value)))
            value = replace(slot, default=functools.partial(_named, owner, kind, value, slot))
        if not isinstance(value, Slot):
            raise ConfigError(
                f"{owner}.slots has {value!r:.80} as its {kind}. Give a name, a dict of a name and "
                "options, or Slot(YourClass), so that each agent gets a module of its own."
            )
        slots[kind] = value
    return slots


def _named(owner: str, kind: str, spec: Any, slot: Slot, context: Context) -> Module:
    module = make_module(kind, spec)
    if not slot.takes(type(module)):
        raise ConfigError(slot.misfit(owner, kind, module))
    return module


def calling_super(init: Callable[..., None]) -> Callable[..., None]:
    """Wraps an algorithm's own constructor, to refuse one that has made no agent."""

    @functools.wraps(init)
    def wrapper(self: "Algorithm", *args: Any, **kwargs: Any) -> None:
        init(self, *args, **kwargs)
        if "options" not in vars(self):
            raise ConfigError(
                f"{type(self).__name__}.__init__ must call super().__init__(env, **options). "
                "Few algorithms need one: declare settings in Options, where checkpoints keep "
                "them, and make the rest in setup()."
            )

    return wrapper


def check_class(cls: type["Algorithm"]) -> None:
    """Runs as an agent is made, since a class that is only a base may be incomplete."""
    options: type = cls.Options
    name, declared = cls.__name__, declared_options(options)[0]
    for base in cls.__mro__:
        wanted = vars(base).get("Options") if "explorer" in vars(base) else None
        if wanted and not issubclass(cls.Options, wanted):
            raise ConfigError(
                f"{name}.Options lacks the options that {base.__name__} reads. Derive it from "
                f"rlkit.agent.{wanted.__name__}."
            )
    for option in declared.keys() & {"env", *ARGUMENTS, *SLOTS}:
        raise ConfigError(
            f"{name}.Options has {option}, but every agent takes {option}= itself, so the option "
            "would never get a value. Give it another name."
        )
    for attribute in (*declared, *SLOTS, "num_envs"):
        value = next((vars(b)[attribute] for b in cls.__mro__ if attribute in vars(b)), ...)
        if value is not ... and not hasattr(value, "__get__"):
            raise ConfigError(f"{name}.{attribute} would be ignored. {_instead(attribute, value)}")
    if missing := [slot for slot in _NEEDED if slot not in cls.slots]:
        raise ConfigError(
            f"{name}.slots has no {' or '.join(missing)}. Derive it from OnPolicyAgent or "
            "OffPolicyAgent, and add to that class's, as in: slots = OffPolicyAgent.slots | "
            "{'policy': 'q_network', 'distribution': 'epsilon_greedy'}."
        )


def _instead(attribute: str, value: Any) -> str:
    if attribute in SLOTS:
        return f"Add it to the base class's slots: slots = ... | {{{attribute!r}: {value!r:.80}}}."
    if attribute == "num_envs":
        return "Call it default_num_envs."
    return "Put it in the class's Options, which derives from its base class's."
