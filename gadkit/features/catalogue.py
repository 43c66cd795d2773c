"""Finds families by name. Any filter or encoder without trainable parameters serves as one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gadkit.errors import InputError, unknown_name
from gadkit.features.family import Family
from gadkit.graph import Graph
from gadkit.hooks import Part, State, registry
from gadkit.hooks.settings import resolve

_KINDS = ("filter", "encoder")
_SAMPLE_NODES = 16


class Choice(NamedTuple):
    """A registered family with all its settings."""

    name: str
    settings: dict[str, Any]

    @classmethod
    def of(cls, given: Any) -> "Choice":
        """From a name, or a mapping of `name` and settings."""
        settings = dict(given) if isinstance(given, Mapping) else {"name": given}
        if not isinstance(name := settings.pop("name", None), str):
            raise InputError(
                f"A feature family is given by its name, or by a mapping of name and settings; got {given!r}. "
                "gadkit.register(name, cls) gives a class a name."
            )
        return cls(name, resolve(_factory(name), settings, f"the family {name!r}"))

    @property
    def factory(self) -> Any:
        return _factory(self.name)

    def build(self, inputs: int, relations: Sequence[str]) -> Family:
        """Tried on a tiny graph, and ready for `start` or a stored state."""
        part, state = self.factory(**self.settings).eval(), _sample_state(inputs, relations)
        part.build(state)
        if any(parameter.requires_grad for parameter in part.parameters()):
            raise InputError(f"The {part.kind} {self.name!r} has trainable parameters, so it cannot give features.")
        state = _sample_state(inputs, relations[:1])
        family = part if isinstance(part, Family) else _Named(part, self.name, state)
        if type(family).pick is Family.pick:
            named, given = len(family.columns([""] * inputs, "")), _output(family, state, state["h"]).shape[1]
            if named != given:
                raise InputError(f"The family {self.name!r} names {named} columns, but gives {given}.")
        return family


class _Named(Family):
    """A plain filter or encoder. A column that follows one input alone is named after it."""

    def __init__(self, part: Part, name: str, state: State) -> None:
        super().__init__()
        self.part, self.name = part, name
        vars(self).update(kind=part.kind, reads=part.reads, writes=part.writes, hops=part.hops)
        h, (before, *others) = state["h"], [_output(part, state, state["h"])]
        for changed in torch.eye(h.shape[1], dtype=torch.bool):
            others.append(_output(part, state, h.where(~changed, 2 * h.roll(1, 0))))
        moved = ~torch.stack(others).isclose(before, equal_nan=True).all(1)
        self.sources = moved.int().argmax(0).where(moved.sum(0) == 1, -1).tolist()

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        names, seen = [], dict.fromkeys(self.sources, 0)
        for source in self.sources:
            seen[source] += 1
            number = f" {seen[source]}" if self.sources.count(source) > 1 else ""
            names.append(
                self.name + number + f" of {inputs[source]}" * (source >= 0) + f" over {relation}" * bool(relation)
            )
        return names

    def start(self, state: State) -> None:
        self.part.start(state)

    def run(self, state: State) -> None:
        self.part.run(state)


def _factory(name: str) -> Any:
    known = {each: kind for kind in reversed(_KINDS) for each in registry().names(kind)}
    if name not in known:
        raise unknown_name("feature family", name, known, registry().remedy)
    return registry().get(known[name], name)


def _sample_state(inputs: int, relations: Sequence[str]) -> State:
    random = torch.Generator().manual_seed(0)
    x, ends = torch.randn(_SAMPLE_NODES, inputs, generator=random), torch.arange(_SAMPLE_NODES).repeat(3)
    edges = torch.stack([ends, torch.randint(_SAMPLE_NODES, ends.shape, generator=random)])
    links = Graph(x, {"links": edges}).relations["links"]
    return State.of(Graph(x, dict.fromkeys(relations, links), ends[:_SAMPLE_NODES] % 2), (0,) * inputs, seed=0)


def _output(part: Part, state: State, h: Tensor) -> Tensor:
    state = state.for_targets(state.targets)
    state["x"] = state["h"] = h
    part.run(state)
    return state[part.writes[0]].reshape(len(h), -1)
