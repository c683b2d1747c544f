"""The packages around rlkit: its dependencies, its extras and its plugins."""

import warnings
from collections.abc import Iterator
from importlib import metadata

from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.wording import counted
from rlkit.config.settings import blamed_on
from rlkit.doctor.findings import Finding
from rlkit.doctor.runtimes import is_installed
from rlkit.plugin import registry
from rlkit.plugin.entry import Entry
from rlkit.plugin.packages import LIMIT

_DISTRIBUTION = "rlkit-core"
_FOR_DEVELOPERS = ("dev", "bench")


def check_packages() -> Iterator[Finding]:
    """Reads versions, and imports none of the packages."""
    try:
        extras = metadata.metadata(_DISTRIBUTION).get_all("Provides-Extra") or []
    except metadata.PackageNotFoundError:
        seen = f"{_DISTRIBUTION} was not installed by pip, so its extras are unknown."
        yield Finding("info", "extras", seen)
        return
    if not is_installed("packaging"):
        seen = "Versions and extras cannot be compared without the packaging package."
        yield Finding("info", "extras", seen, "Run: pip install packaging")
        return
    trains = is_installed("torch")  # a target machine has only some dependencies
    for need, found in _unmet(_DISTRIBUTION, ""):
        if found or trains:
            seen = f"rlkit needs {need}, but {found or 'none'} is installed."
            yield Finding("problem", "dependency", seen, f"Run: pip install '{need}'")
    unmet = {x: list(_unmet(_DISTRIBUTION, x)) for x in extras if x not in _FOR_DEVELOPERS}
    present = ", ".join(extra for extra, lacks in unmet.items() if not lacks) or "none"
    absent = ", ".join(extra for extra, lacks in unmet.items() if lacks) or "none"
    yield Finding("info", "extras", f"Installed: {present}.\nAbsent: {absent}.")
    for extra, lacks in unmet.items():
        if lacks and all(found for _, found in lacks):
            seen = f"The extra {extra} needs {lacks[0][0]}, but {lacks[0][1]} is installed."
            advice = f"To use it, run: pip install '{_DISTRIBUTION}[{extra}]'"
            yield Finding("info", "extra-version", seen, advice)


def check_plugins(has_torch: bool) -> Iterator[Finding]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The plugin .* is left out", RlkitWarning)
        plugins = registry.plugins
    for plugin in plugins:
        title = f"{plugin.name} {plugin.version}"
        own = registry.added_by(plugin.name)
        errors = [error for error in (plugin.error, *map(entry_fault, own)) if error]
        if plugin.status == "disabled":
            yield Finding("info", "plugin", f"{title} is left out by {LIMIT}.")
        elif not errors:
            yield Finding("info", "plugin", f"{title} adds {counted(len(own), 'name')}; all load.")
        elif not has_torch and all("torch" in error for error in errors):
            yield Finding("info", "plugin", f"{title} needs torch.")
        else:
            advice = f"Upgrade or uninstall it, or name only the others in {LIMIT}."
            yield Finding("problem", "plugin-broken", "\n".join([f"{title}:", *errors]), advice)
    if not plugins:
        yield Finding("info", "plugin", "No plugin is installed.")


def entry_fault(entry: Entry) -> str | None:
    """Why something that a plugin adds cannot be loaded, or None."""
    from rlkit.hub.cookbook import read_recipes

    try:
        entry.load()
        for recipe in read_recipes(entry) if entry.kind == "recipe" else ():
            with blamed_on(f"The recipe {entry.name!r} for {recipe.env}"):
                registry.entry("agent", recipe.agent)
    except ConfigError as error:
        return str(error)
    return None


def _unmet(distribution: str, extra: str) -> Iterator[tuple[str, str | None]]:
    """Each requirement of an extra ("" is the core) that is not met, and the version found."""
    from packaging.requirements import Requirement

    for need in map(Requirement, metadata.requires(distribution) or ()):
        in_core = need.marker is None or need.marker.evaluate({"extra": ""})
        if extra and (in_core or not (need.marker and need.marker.evaluate({"extra": extra}))):
            continue
        if not extra and not in_core:
            continue
        try:
            version = metadata.version(need.name)
        except metadata.PackageNotFoundError:
            if not is_installed(need.name.replace("-", "_")):  # as from onnxruntime-gpu
                yield f"{need.name}{need.specifier}", None
            continue
        if not need.specifier.contains(version, prereleases=True):
            yield f"{need.name}{need.specifier}", version
        for inner in need.extras:
            yield from _unmet(need.name, inner)
