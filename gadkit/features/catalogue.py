"""Finds families by name. Any filter or encoder without trainable parameters serves as one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gadkit.errors import GadkitError, InputError, unknown_name
from gadkit.features.family import Family
from gadkit.graph import Graph
from gadkit.hooks import Part, State, registry
from gadkit.hooks.settings import resolve
from gadkit.scaling.reach import measured_hops

_KINDS = ("filter", "encoder")
_SAMPLE_NODES = 16
_OF_EVERY_MODULE = frozenset(vars(nn.Module()))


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
        part = self.factory(**self.settings).eval()
        try:
            part.build(state := _sample_state(inputs, relations))
            if any(parameter.requires_grad for parameter in part.parameters()):
                raise InputError("It has trainable parameters.")
            given = ("h", "x", "labels") if part.kind == "filter" else ("h", "x")
            if others := [name for name in part.reads if name not in given]:
                raise InputError(f"It reads {others[0]!r}, but such a family is given only {', '.join(given)}.")
            # A filter that adds no hop may still read a node's own list.
            part.measured_hops = max(measured_hops(part, state), int(part.kind == "filter"))
            with torch.random.fork_rng([]):
                return self._tried(part, _sample_state(inputs, relations[:1]))
        except Exception as error:
            cause = error if isinstance(error, GadkitError) else f"{type(error).__name__}: {error}"
            raise InputError(f"The {part.kind} {self.name!r} cannot give features. {cause}") from error

    def start(self, family: Family, state: State) -> None:
        """Has it fit its statistics, and refuses those that a model file would lose."""
        before = _unsaved(family)
        family.start(state)
        if lost := [name for name, value in _unsaved(family).items() if before.get(name) != value]:
            raise InputError(
                f"The family {self.name!r} sets `{lost[0]}` in `start`, which a saved model would lose. Register it "
                "as a buffer of its final shape in `build`, and fill that in `start`."
            )

    def _tried(self, part: Part, state: State) -> Family:
        family = part if isinstance(part, Family) else _Named(part, self.name, state)
        if type(family).pick is Family.pick:
            named, given = len(family.columns([""] * state["h"].shape[1], "")), _output(family, state, state["h"])
            if named != given.shape[1]:
                raise InputError(f"It names {named} columns, but gives {given.shape[1]}.")
            _check_labels(family, state)
        return family


class _Named(Family):
    """A plain filter or encoder. A column that follows one input alone is named after it."""

    def __init__(self, part: Part, name: str, state: State) -> None:
        super().__init__()
        self.part, self.name = part, name
        vars(self).update(kind=part.kind, reads=part.reads, writes=part.writes, hops=part.safe_hops)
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
    state = state.apart()
    # A part that draws at random must draw alike in the runs that are compared.
    torch.default_generator.manual_seed(0)
    state["x"] = state["h"] = h.clone()
    part.run(state)
    if not isinstance(output := state[part.writes[0]], Tensor) or output.shape[:1] != h.shape[:1]:
        raise InputError(f"It must give one row per node, but gave {getattr(output, 'shape', output)} for {len(h)}.")
    return output.reshape(len(h), -1).double()


def _check_labels(family: Family, state: State) -> None:
    """Hides the labels in turn, and looks at whose columns change."""

    def changed(hidden: int | slice) -> Tensor:
        labels = state.labels.clone()
        labels[hidden] = -1
        output = _output(family, replace(state, labels=labels), state["h"])
        return ~output.isclose(before, atol=1e-4, equal_nan=True).all(1)

    before = _output(family, state, state["h"])
    if "labels" not in family.reads:
        if changed(slice(None)).any():
            raise InputError('It reads state.labels, so it must list "labels" in `reads`.')
    elif any(changed(node)[node] for node in (0, 1)):
        raise InputError("It reads a node's own label, perhaps by a walk that returns, and so gives the label away.")


def _unsaved(family: Family) -> dict[str, str]:
    """What a model file takes from `build`: plain attributes, and the buffers' shapes."""
    modules = [each for each in family.modules() if type(each).get_extra_state is nn.Module.get_extra_state]
    plain = {
        name: repr(value) for each in modules for name, value in vars(each).items() if name not in _OF_EVERY_MODULE
    }
    return plain | {name.rpartition(".")[2]: str(buffer.shape) for name, buffer in family.named_buffers()}
