"""A new plugin's names, from the one that was typed."""

import importlib.util
import re
import unicodedata
from dataclasses import dataclass
from importlib import metadata

from rlkit.common.errors import ConfigError
from rlkit.config.values import parse_value
from rlkit.plugin import registry

LONGEST = 40  # with more, a generated line could pass 100 columns


@dataclass(frozen=True)
class Names:
    registered: str  # what `set` and `--set` take

    @property
    def module(self) -> str:
        return f"rlkit_{self.registered}"  # the prefix makes a keyword harmless

    @property
    def package(self) -> str:
        return self.module.replace("_", "-")

    def class_for(self, kind: str) -> str:
        words = self.registered.split("_")
        return "".join(map(str.capitalize, words if words[-1] == kind else [*words, kind]))


def parse_name(typed: str) -> Names:
    """Takes My-Thing, MyThing, "my thing" and rlkit-my-thing alike."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", typed) if not unicodedata.combining(c))
    refusal = f"{typed!r:.80} cannot name a plugin"
    if odd := re.search(r"[^A-Za-z0-9_.\s-]", plain):
        hint = " Give its folder as --out." if odd[0] in "/\\" else ""
        raise ConfigError(f"{refusal}: it has {odd[0]!r}. Use a to z, digits and hyphens.{hint}")
    plain = re.sub(r"(?i:^\W*rlkit)(?![a-z0-9])", "", plain)
    name = "_".join(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", plain).lower()))
    if not name:
        raise ConfigError(f"{refusal}: nothing would follow 'rlkit-'. Give a name like my-thing.")
    if len(name) > LONGEST:
        raise ConfigError(f"{refusal}: it has over {LONGEST} characters. Shorten it.")
    instead = f"Try my-{name.replace('_', '-')}."
    if name[0].isdigit():
        raise ConfigError(f"{refusal}: a registered name starts with a letter. {instead}")
    if parse_value(name) != name:
        raise ConfigError(f"{refusal}: --set reads it as a value, and not as a name. {instead}")
    return Names(name)


def check_free(names: Names, kind: str) -> None:
    """Refuses a plugin that would replace an installed package, or make a name ambiguous."""
    if taken := registry.matches(kind, names.registered):
        clash = f"{taken[0].plugin} already has the {kind} {names.registered!r}"
    elif any(metadata.distributions(name=names.package)):
        clash = f"A package named {names.package} is already installed"
    elif (spec := importlib.util.find_spec(names.module)) and spec.origin:  # not a mere folder
        clash = f"A module named {names.module} is already installed"
    else:
        return
    raise ConfigError(f"{clash}, and the new plugin would clash with it. Choose another name.")
