"""What an algorithm takes in one slot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context, Module
from rlkit.plugin import registry
from rlkit.plugin.specs import make_module


@dataclass(frozen=True)
class Slot:
    """A class, and what to make if none is given."""

    base: type[Module]
    default: Callable[[Context], Module | None] | None = None  # None makes `base` itself
    optional: bool = False  # it may be empty, and without a `default` it starts so
    also: type[Module] | None = None  # another class that fits
    fault: Callable[[Any], str | None] | None = (
        None  # why a built module will not do, and what will
    )

    def make_default(self, context: Context) -> Module | None:
        """On a text task, the backbone names the defaults of the slots that need text modules."""
        suited = context.backbone.suits() if context.backbone and not self.base.for_text else {}
        if name := suited.get(self.base.kind):
            return make_module(self.base.kind, registry.prefer(self.base.kind, name))
        return self.default(context) if self.default else None if self.optional else self.base()

    def takes(self, cls: Any) -> bool:
        return isinstance(cls, type) and issubclass(cls, (self.base, self.also or self.base))

    def misfit(self, owner: str, slot: str, given: Any) -> str:
        """Why it does not take `given`."""
        if isinstance(given, type):
            return f"{slot} takes an instance, but got the class. Write {given.__name__}()."
        if isinstance(given, Module) and given.kind != slot:
            return f"{type(given).__name__} goes in the {given.kind} slot, but was given as {slot}."
        fitting = [entry.name for entry in registry.entries(slot) if self._fits(entry.load)]
        types = " or ".join(cls.__name__ for cls in (self.base, self.also) if cls)
        found = type(given).__name__ if isinstance(given, Module) else repr(given)
        return (
            f"{owner} cannot use {found} as its {slot}, which must be of type {types}. "
            f"Choose from: {', '.join(fitting)}."
        )

    def _fits(self, load: Callable[[], Any]) -> bool:
        try:
            return self.takes(load())
        except ConfigError:
            return False
