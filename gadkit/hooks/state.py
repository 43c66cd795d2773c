"""What the parts of a recipe read and write during one pass."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import torch
from torch import Tensor

from gadkit.graph import Graph, Relation, SparseRows
from gadkit.graph.transfer import Move

T = TypeVar("T")


@dataclass(eq=False)
class State:
    """Named values and the context of a pass.

    A name is a node value, with one row per node, unless it starts with `edge.` or `graph.`. `x` is the input and `h`
    the running embedding. After the last part that needs all nodes, node values have one row per target instead.
    """

    values: dict[str, Any]
    # The neighbours that nodes see now, by name in alphabetical order. A sampler may replace them.
    relations: Mapping[str, Relation]
    # The relations before any sampler that chooses anew in each pass.
    base_relations: Mapping[str, Relation]
    # (N,) with -1 for unknown. Training labels only; in scoring all unknown unless a part lists "labels" in `reads`.
    labels: Tensor
    # The nodes that a loss may train on: the labelled ones or, without supervision, all.
    train_nodes: Tensor
    # The nodes whose loss or score this pass computes. They may repeat.
    targets: Tensor
    # Per column of the graph's features, its number of categories, or 0 for a number.
    category_counts: tuple[int, ...]
    seed: int
    # The only nodes for which the running part's result will be read, or None for all.
    needed: Tensor | None = None
    # In a step that sees only a subgraph: its targets and the nodes that parts have included, distinct and rising.
    companions: Tensor | None = None
    # On a partitioned graph: turns this rank's state into that of the whole graph.
    widen: "Callable[[State], State] | None" = None
    _narrow: bool = False
    _at_targets: dict[str, Tensor] = field(default_factory=dict)
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, graph: Graph, category_counts: tuple[int, ...], seed: int) -> Self:
        """The state before the first part, with every node as a target."""
        everyone = torch.arange(graph.num_nodes, device=graph.device)
        train_nodes = everyone if graph.y is None else everyone[graph.y >= 0]
        relations, values = dict(graph.relations), {"x": graph.x, "h": graph.x}
        return cls(values, relations, relations, graph.labels, train_nodes, everyone, category_counts, seed)

    @property
    def num_nodes(self) -> int:
        return len(self.labels)

    @property
    def target_labels(self) -> Tensor:
        return self.labels[self.targets]

    def __getitem__(self, name: str) -> Any:
        if name in self.values and not (self._narrow and is_node_value(name)):
            return self.values[name]
        return self.at_targets(name)

    def __setitem__(self, name: str, value: Any) -> None:
        (self._at_targets if self._narrow and is_node_value(name) else self.values)[name] = value

    def __contains__(self, name: str) -> bool:
        return name in self.values or name in self._at_targets

    def at_targets(self, name: str) -> Tensor:
        """A node value's rows for the targets, wherever in the recipe it is asked for."""
        if name in self._at_targets:
            return self._at_targets[name]
        value = self.values[name]
        # Each sums the gradient of repeats in a fixed order on its own kind of device, and with atomics on the other.
        selects = value.is_cpu or isinstance(value, SparseRows)
        rows = value.index_select(0, self.targets) if selects else value[self.targets]
        if self._narrow:
            self._at_targets[name] = rows
        return rows

    def write_at_targets(self, name: str, rows: Tensor) -> None:
        """Write a node value that has rows for the targets only."""
        self._at_targets[name] = rows

    def write_needed(self, name: str, value: Tensor) -> None:
        """Write a node value that has rows for the `needed` nodes only."""
        (self.values if self.needed is None else self._at_targets)[name] = value

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Computes once for all passes over this graph with these labels. Parts keep nothing of a graph themselves."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def running(self, part: Any) -> None:
        """Tells a state that watches its readers which part runs now."""

    def whole(self) -> "State":
        """With the rows of all ranks."""
        return self if self.widen is None else self.widen(self)

    def for_targets(self, targets: Tensor) -> "State":
        """A state that continues from this one without changing it."""
        return replace(self, values=dict(self.values), targets=targets, _at_targets={})

    def apart(self) -> "State":
        """A state that continues from this one, with a memo of its own."""
        return replace(self.for_targets(self.targets), _memo={})

    def around(self, targets: Tensor) -> "State":
        """For a subgraph, in which only the targets may train: the other nodes lack some of their surroundings."""
        return replace(self.for_targets(targets), train_nodes=targets.unique())

    def narrowed(self, batch: slice | None = None) -> "State":
        """A state in which node values have a row for each of these targets."""
        rows = {name: value if batch is None else value[batch] for name, value in self._at_targets.items()}
        targets = self.targets if batch is None else self.targets[batch]
        return replace(self, values=dict(self.values), targets=targets, _narrow=True, _at_targets=rows)

    def moved(self, move: Move) -> "State":
        return replace(self, **{name: move(value) for name, value in vars(self).items()})


def is_node_value(name: str) -> bool:
    return not name.startswith(("edge.", "graph."))
