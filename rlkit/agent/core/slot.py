"""What an algorithm takes in one slot, and how an agent shows what is there."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rlkit.common.errors import ConfigError
from rlkit.common.internal import internal
from rlkit.common.module import Context, Module
from rlkit.plugin import registry
from rlkit.plugin.specs import make_module
from rlkit.xploit.encoder import TorchEncoder

if TYPE_CHECKING:
    from rlkit.agent.core.algorithm import Algorithm


@dataclass(frozen=True)
class Slot:
    """A class, and what to make if none is given."""

    base: type[Module]
    default: Callable[[Context], Module | None] | None = None  # None makes `base` itself
    optional: bool = False  # it may be empty, and without a `default` it starts so
    also: type[Module] | None = None  # another class that fits
    #: Says why a built module will not do, and what will.
    fault: Callable[[Any], str | None] | None = None

    @internal
    def make_default(self, context: Context) -> Module | None:
        """On a text task, the backbone names the defaults of the slots that need text modules."""
        suited = context.backbone.suits() if context.backbone and not self.base.for_text else {}
        if name := suited.get(self.base.kind):
            return make_module(self.base.kind, registry.prefer(self.base.kind, name))
        return self.default(context) if self.default else None if self.optional else self.base()

    def takes(self, cls: Any) -> bool:
        return isinstance(cls, type) and issubclass(cls, (self.base, self.also or self.base))

    @internal
    def misfit(self, owner: str, slot: str, given: Any) -> str:
        """Why it does not take `given`."""
        if isinstance(given, type):
            return f"{slot} takes an instance, but got the class. Write {given.__name__}()."
        if isinstance(given, Module) and given.kind != slot:
            return f"{type(given).__name__} goes in the {given.kind} slot, but was given as {slot}."
        fitting = names_that(slot, self.takes)
        types = " or ".join(cls.__name__ for cls in (self.base, self.also) if cls)
        found = type(given).__name__ if isinstance(given, Module) else repr(given)
        return (
            f"{owner} cannot use {found} as its {slot}, which must be of type {types}. "
            f"Choose from: {', '.join(fitting)}."
        )


#: Each reads as a Slot. The Any lets a class write a module's name, which becomes a Slot.
Slots = dict[str, Slot | Any]


class InSlot:
    """Reads the module in a slot. Assigning is refused, as it would skip `set`'s checks."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.slot = name

    def __get__(self, agent: "Algorithm | None", owner: type) -> Any:
        if agent is None:
            return self
        module = agent._assembly.modules.get(self.slot)
        return module.module if type(module) is TorchEncoder else module

    def __set__(self, agent: "Algorithm", value: Any) -> None:
        raise ConfigError(f"agent.{self.slot} cannot be assigned. Use agent.set({self.slot}=...).")


def names_that(slot: str, fits: Callable[[Any], bool]) -> list[str]:
    """The registered modules whose class `fits`, without those that cannot be loaded."""
    names = []
    for entry in registry.entries(slot):
        with suppress(ConfigError):
            if fits(entry.load()):
                names.append(entry.name)
    return names
