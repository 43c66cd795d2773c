"""Finds parts and detectors by name. Load order decides nothing, and one broken plugin stops no other."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import Any, NamedTuple

import pluggy

from gadkit.errors import InputError, unknown_name
from gadkit.hooks import specs

_IN_PROCESS = "gadkit.register"


class Entry(NamedTuple):
    kind: str
    name: str
    factory: Any
    origin: str


class Registry:
    def __init__(self) -> None:
        self._offers: dict[tuple[str, str], dict[str, Entry]] = defaultdict(dict)
        self.failures: dict[str, str] = {}

    def load_installed(self) -> None:
        for point in entry_points(group="gadkit"):
            try:
                self.add_plugin(point.load(), point.value)
            except (Exception, SystemExit) as error:
                self.failures[point.value] = f"{type(error).__name__}: {error}"

    def add_plugin(self, plugin: object, origin: str) -> None:
        """Take what a module or object with `hookimpl` functions offers: all of it or, on an error, nothing."""
        manager = pluggy.PluginManager("gadkit")
        manager.add_hookspecs(specs)
        manager.register(plugin, origin)
        for attribute in dir(plugin):
            marked = manager.parse_hookimpl_opts(plugin, attribute) is not None
            if marked and attribute not in specs.HOOKS.values():
                raise unknown_name("hook", attribute, specs.HOOKS.values(), "Rename the function.")
            if not marked and attribute in specs.HOOKS.values():
                raise InputError(f"The hook {attribute} needs the decorator @gadkit.hookimpl.")
        offered = {kind: getattr(manager.hook, hook)() for kind, hook in specs.HOOKS.items()}
        self.add({kind: results[0] for kind, results in offered.items() if results}, origin)

    def add(self, offered: Mapping[str, Mapping[str, type]], origin: str) -> None:
        entries = [Entry(kind, *item, origin) for kind, by_name in offered.items() for item in by_name.items()]
        for kind, name, factory, _ in entries:
            if not isinstance(factory, type) or getattr(factory, "kind", None) != kind:
                raise InputError(f"The {kind} {name!r} must be a subclass of {kind.capitalize()}, got {factory!r}.")
        for entry in entries:
            self._offers[entry.kind, entry.name][origin] = entry

    def entries(self, kind: str | None = None) -> list[Entry]:
        offers = (self._offers[key] for key in sorted(self._offers) if kind in (None, key[0]))
        return [entry for by_origin in offers for entry in by_origin.values()]

    def names(self, kind: str) -> list[str]:
        return sorted({entry.name for entry in self.entries(kind)})

    @property
    def remedy(self) -> str:
        """What to do about a name that is not found."""
        broken = "".join(f" The plugin {origin} failed to load: {why}" for origin, why in self.failures.items())
        return f"If a plugin provides it, install that with pip.{broken}"

    def get(self, kind: str, name: str) -> Any:
        if (kind, name) not in self._offers:
            raise unknown_name(kind, name, self.names(kind), self.remedy)
        first, *others = self._offers[kind, name].values()
        if others:
            origins = " and ".join(entry.origin for entry in (first, *others))
            raise InputError(f"The {kind} {name!r} is offered by both {origins}. Uninstall one, or rename its {kind}.")
        return first.factory


@cache
def registry() -> Registry:
    """The registry of the plugins installed under the `gadkit` entry-point group."""
    installed = Registry()
    installed.load_installed()
    return installed


def register(name: str, factory: type) -> None:
    """Offer a part or detector in this process, without packaging it. Registering the name again replaces it."""
    kind = getattr(factory, "kind", None)
    if kind not in specs.HOOKS:
        raise InputError(f"Expected a subclass of Sampler, Encoder, Filter, Loss or Detector, got {factory!r}.")
    for entry in registry().entries(kind):
        if entry.name == name and entry.origin != _IN_PROCESS:
            raise InputError(f"The {kind} name {name!r} is taken by {entry.origin}; choose another.")
    registry().add({kind: {name: factory}}, _IN_PROCESS)
