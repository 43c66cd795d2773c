"""Layer-wise inference: all nodes are scored one hop at a time, with each layer's values in temporary files.

Subgraphs of two hops around each run of nodes would read every node hundreds of times.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gadkit import ops
from gadkit.graph import SparseRows, mapped
from gadkit.hooks import Filter, Part, Sampler, State
from gadkit.hooks.state import is_node_value


@dataclass
class Layer:
    """Parts that run together on one subgraph."""

    # The samplers before it, which read no values, and how many of them belong to the recipe's fixed start.
    samplers: list[Part]
    num_fixed: int
    parts: list[Part] = field(default_factory=list)
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)

    @property
    def num_wide(self) -> int:
        """How many parts run on all nodes of the subgraph. The others run on its targets."""
        return max((at for at, part in enumerate(self.parts, 1) if _opens_layer(part)), default=0)

    @property
    def by_terms(self) -> bool:
        """Whether its only filter is a bank of polynomials, whose terms take one hop each."""
        return self.num_wide == 1 and getattr(self.parts[0], "by_terms", False)

    @property
    def hops(self) -> int:
        """A filter that adds no hop may still read a node's own list."""
        hops = sum(part.safe_hops for part in self.parts[self.by_terms :]) + self.by_terms
        return int(max(hops, any(isinstance(part, Filter) or _opens_layer(part) for part in self.parts)))


class NodeRun(NamedTuple):
    """Consecutive nodes of the whole graph, as the targets of a subgraph."""

    rows: slice
    # The row in the whole graph of each node of the subgraph.
    nodes: Tensor
    state: State

    def around(self, stored: Tensor) -> Tensor:
        return mapped.take(stored, self.nodes).to(self.state.targets.device)

    def own(self, stored: Tensor) -> Tensor:
        return stored[self.rows].to(self.state.targets.device)


# Takes the hops, and whether the state starts with the graph's features. The runs cover all nodes.
Runs = Callable[[int, bool], Iterator[NodeRun]]


def layers_of(parts: Sequence[Part], num_fixed: int, sample: State) -> list[Layer]:
    """Cuts before each filter, unless values per edge or a choice of neighbours by values would have to cross the cut.

    The parts run once on `sample`, which shows what they read and write.
    """
    layers, samplers, chosen_by_values = [Layer([], 0, writes={"x", "h"})], list[Part](), False
    sample.values = watched = _Watched(sample.values)
    for at, part in enumerate(parts):
        if _opens_layer(part) and not chosen_by_values and not _needs_earlier_edge_values(parts[at:]):
            layers.append(Layer(list(samplers), sum(each in parts[:num_fixed] for each in samplers)))
        watched.layer = layer = layers[-1]
        layer.parts.append(part)
        layer.reads |= set(part.reads) - layer.writes
        part.run(sample)
        layer.writes |= set(part.writes)
        if isinstance(part, Sampler) and _opens_layer(part):
            chosen_by_values = True
        elif isinstance(part, Sampler):
            samplers.append(part)
        if at < num_fixed:
            sample.base_relations = sample.relations
    return layers


def layerwise_scores(layers: Sequence[Layer], runs: Runs, num_nodes: int, score: Callable[[State], Tensor]) -> Tensor:
    """(N,) on the host."""
    stored: dict[str, Any] = {}
    for at, layer in enumerate(layers[:-1]):
        written, needed = dict[str, Any](), {name for later in layers[at + 1 :] for name in later.reads}
        for rows, state in _outputs(layer, stored, runs, num_nodes, at == 0):
            for name in (name for name in layer.writes & needed if name in state):
                if is_node_value(name):
                    _store(written, name, rows, state.at_targets(name), num_nodes)
                else:
                    written[name] = state[name]
        stored |= {
            name: torch.cat(value) if isinstance(value, _SparseRuns) else value for name, value in written.items()
        }
    return torch.cat([score(state).cpu() for _, state in _outputs(layers[-1], stored, runs, num_nodes, False)])


def _outputs(
    layer: Layer, stored: dict[str, Any], runs: Runs, num_nodes: int, first: bool
) -> Iterator[tuple[slice, State]]:
    def started() -> Iterator[NodeRun]:
        for run in runs(layer.hops, first):
            for number, sampler in enumerate(layer.samplers):
                sampler.run(run.state)
                if number < layer.num_fixed:
                    run.state.base_relations = run.state.relations
            yield run
            mapped.release()

    if terms := _Terms(layer.parts[0], stored) if layer.by_terms else None:
        for _ in range(int(terms.bank.hops) - 1):
            terms.store_next(started(), num_nodes)
    for run in started():
        state = run.state
        for name in layer.reads & stored.keys():
            if not (terms and terms.bank.reads == terms.bank.writes == (name,)):
                state[name] = run.around(stored[name]) if is_node_value(name) else stored[name]
        for at, part in enumerate(layer.parts):
            state = state.narrowed() if at == layer.num_wide else state
            if terms and at == 0:
                state.write_at_targets(part.writes[0], terms.outputs(run))
            elif at < layer.num_wide or not isinstance(part, Sampler):
                part.run(state)
        yield run.rows, state


class _Terms:
    """A bank's T_j = 2 S T_j-1 - T_j-2 by relation. All but the last are stored."""

    def __init__(self, bank: Any, stored: dict[str, Any]) -> None:
        self.bank = bank
        self.terms: dict[str, list[Tensor]] = defaultdict(lambda: [stored[bank.reads[0]].flatten(1)])

    def store_next(self, runs: Iterator[NodeRun], num_nodes: int) -> None:
        written: dict[str, Tensor] = {}
        for run in runs:
            for name in run.state.relations:
                _store(written, name, run.rows, self._next(run, name), num_nodes)
        for name, term in written.items():
            self.terms[name].append(term)

    def outputs(self, run: NodeRun) -> Tensor:
        """(targets, relations, filters, F)"""
        by_relation = [torch.stack([*map(run.own, self.terms[r]), self._next(run, r)], 1) for r in run.state.relations]
        return self.bank.coefficients.to(by_relation[0]) @ torch.stack(by_relation, 1)

    def _next(self, run: NodeRun, name: str) -> Tensor:
        (*earlier, last), relation = self.terms[name], run.state.relations[name]
        shifted = ops.chebyshev_polynomial(
            relation, run.around(last), [[0, 1]], self.bank.self_loops, run.state.targets
        )
        return 2 * shifted[:, 0] - run.own(earlier[-1]) if earlier else shifted[:, 0]


class _Watched(dict[str, Any]):
    """Notes what a part reads or writes without declaring it."""

    layer: Layer

    def __getitem__(self, name: str) -> Any:
        self.layer.reads |= {name} - self.layer.writes
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: Any) -> None:
        self.layer.writes.add(name)
        super().__setitem__(name, value)


class _SparseRuns(list[Tensor]):
    """They stay in memory, since a file would have to hold their zeros."""


def _store(written: dict[str, Any], name: str, rows: slice, values: Tensor, num_nodes: int) -> None:
    if isinstance(values, SparseRows):
        written.setdefault(name, _SparseRuns()).append(values.cpu())
        return
    if name not in written:
        room = mapped.temporary(2 * math.ceil(num_nodes * values[0].nbytes / 8)).view(values.dtype)
        written[name] = room[: num_nodes * values[0].numel()].view(num_nodes, *values.shape[1:])
    written[name][rows] = values


def _opens_layer(part: Part) -> bool:
    chooses_by_values = isinstance(part, Sampler) and bool(part.reads or part.writes)
    return chooses_by_values or (isinstance(part, Filter) and part.needs_all_nodes)


def _needs_earlier_edge_values(parts: Sequence[Part]) -> bool:
    written = set[str]()
    for part in parts:
        if any(name.startswith("edge.") for name in set(part.reads) - written):
            return True
        written.update(part.writes)
    return False
