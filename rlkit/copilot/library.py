"""All that the copilot reads: the manual, the registry, and the plugins' READMEs."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from rlkit.common.bundled import bundled
from rlkit.common.errors import RlkitError, RlkitWarning
from rlkit.config.defaults import as_typed
from rlkit.config.settings import leaves
from rlkit.copilot.options import describe_options
from rlkit.copilot.passages import LINK, SIZE, Passage, split
from rlkit.copilot.plain import plain
from rlkit.hub.cookbook import read_recipes
from rlkit.plugin import registry
from rlkit.plugin.entry import Entry
from rlkit.plugin.packages import CORE, Plugin

REGISTRY = "registry"
_USES = {
    "agent": "`rlkit train {name} ENV`",
    "env": "`rlkit modules {name}`",
    "exporter": "`rlkit export DIR policy.{name}`",
}


@dataclass(frozen=True)
class Library:
    passages: list[Passage]
    mentions: dict[str, list[str]]  # for each page, the words of the links to it


def read_library() -> Library:
    """As it is now, so with whatever has just been installed or registered."""
    pages = dict(_manual())
    pages |= {f"{p.name}'s README": _readme(p) for p in registry.plugins if p.status == "loaded"}
    mentions = defaultdict(list)
    for markdown in pages.values():
        for words, target in LINK.findall(markdown):
            mentions[target.partition("#")[0]].append(words)
    passages = [passage for page, markdown in pages.items() for passage in split(page, markdown)]
    return Library([*passages, *_registered()], mentions)


def _manual() -> Iterator[tuple[str, str]]:
    folder = bundled("docs")
    if not (files := sorted(folder.glob("*.md"))):
        raise RlkitError(f"The manual is not in {folder}. Install rlkit-core again.")
    for file in files:
        try:
            yield file.name, file.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            _warn(f"{file} is not searched: {error.strerror}.")


def _readme(plugin: Plugin) -> str:
    try:
        package = plugin.points[0].dist
        facts = package.metadata.json if package else {}
    except (OSError, ValueError) as error:
        _warn(f"The README of {plugin.name} is not searched: {error}.")
        return ""
    return str(facts.get("description") or facts.get("summary") or "")


def _registered() -> Iterator[Passage]:
    by_plugin = defaultdict(list)
    for kind in registry.kinds:
        for entry in registry.entries(kind):
            if kind == "recipe":
                yield from _recipes(entry)
            else:
                by_plugin[entry.plugin].append(entry)
    for plugin, entries in by_plugin.items():
        for entry, options in zip(entries, describe_options(plugin, entries), strict=True):
            use = _USES.get(entry.kind, "`--set {kind}={name}`")
            use = use.format(kind=entry.kind, name=entry.name)
            yield _passage(entry, entry.name, f"{entry.summary}: {use}.\n{options}")
    for failed in registry.plugins:
        if failed.error:
            yield Passage(REGISTRY, f"plugin {failed.name}", plain(f"It failed: {failed.error}."))


def _recipes(entry: Entry) -> Iterator[Passage]:
    try:
        recipes = read_recipes(entry)
    except RlkitError as error:
        yield _passage(entry, entry.name, str(error))
        return
    for recipe in recipes:
        settings = {"steps": recipe.steps, **recipe.arguments}
        listed = ", ".join(f"`{'.'.join(key)}={as_typed(v)}`" for key, v in leaves(settings))
        asked = "" if entry.plugin == CORE else f" --set recipe={entry.qualified}"
        env = "ENV" if "*" in recipe.env else recipe.env
        use = f"`rlkit train {recipe.agent} {env}{asked}`"
        text = f"{entry.summary}: {use}.\nThis is {recipe}.\nSettings: {listed}."
        yield _passage(entry, f"{entry.name} on {recipe.env}", text)


def _passage(entry: Entry, name: str, text: str) -> Passage:
    origin = "" if entry.plugin == CORE else f", from {entry.plugin}"
    heading = plain(f"{entry.kind} {name}{origin}")
    return Passage(REGISTRY, heading, plain(text).strip()[: 2 * SIZE])


def _warn(message: str) -> None:
    warnings.warn(message, RlkitWarning, stacklevel=2)
