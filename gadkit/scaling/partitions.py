"""Divides a graph among ranks. Losses, and parts that learn statistics, see the values of all ranks."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.handles import Structure
from gadkit.graph.partition import Partition, Partitioned
from gadkit.hooks import State
from gadkit.hooks.state import is_node_value
from gadkit.ranks import Ranks
from gadkit.scaling.exchange import Exchange

# What a row costs besides its entries, in entries.
_ROW_COST = 8


def balanced_partition(
    structures: Sequence[Structure], num_nodes: int, ranks: Ranks, device: torch.device
) -> Partition:
    if num_nodes < ranks.size:
        raise InputError(f"{ranks.size} ranks cannot share a graph of {num_nodes} nodes.")
    work = _ROW_COST * torch.arange(num_nodes + 1)
    for structure in structures:
        work += structure.offsets.cpu() if isinstance(structure, Adjacency) else 0
    steps = torch.arange(ranks.size + 1)
    bounds = torch.searchsorted(work, work[-1] * steps // ranks.size)
    # Every rank gets a row, whatever the hubs.
    bounds = (bounds - steps).cummax(0).values.clamp(0, num_nodes - ranks.size) + steps
    return Partition(ranks, tuple(bounds.tolist()), device, Exchange)


class Share:
    """Moves between the whole graph's rows and this rank's."""

    def __init__(self, partition: Partition, whole: State, own_input: Tensor) -> None:
        self.partition, self.whole, self.own_input = partition, whole, own_input
        self.labels, self.train_nodes = whole.labels.to(partition.device), whole.train_nodes.to(partition.device)
        self.memo: dict[Any, Any] = {}

    def own(self, nodes: Tensor, least: int = 1) -> Tensor:
        """This rank's rows among `nodes`, made up to `least` with its first row."""
        rows = self.partition.own
        own = nodes[(nodes >= rows.start) & (nodes < rows.stop)] - rows.start
        return torch.nn.functional.pad(own, (0, max(0, least - len(own)))).to(self.partition.device)

    def joined(self, rows: Tensor, nodes: Tensor) -> Tensor:
        """The rows for `nodes`, from each rank's rows for `own(nodes)`."""
        ranks, owners = self.partition.ranks, self.partition.owners(nodes)
        counts = owners.bincount(minlength=ranks.size).tolist()
        joined = _Joined.apply(rows[: counts[ranks.rank]], ranks, counts)
        if bool((owners[1:] >= owners[:-1]).all()):
            return joined
        return joined.index_select(0, owners.argsort(stable=True).argsort().to(joined.device))

    def widener(self, targets: Tensor) -> Callable[[State], State]:
        return lambda state: _Wide(self, state, targets)


class _Joined(torch.autograd.Function):
    """Every rank computes the same loss from the joined rows, and keeps the gradient of its own."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, ranks: Ranks, counts: list[int]) -> Tensor:
        ctx.ranks, ctx.counts = ranks, counts
        return ranks.gather(rows, counts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # DistributedDataParallel averages what should be added.
        return gradient.split(ctx.counts)[ctx.ranks.rank] * ctx.ranks.size, None, None


class _OnDemand(dict[str, Any]):
    def __init__(self, given: Any, convert: Callable[[str, Any], Any]) -> None:
        super().__init__(given)
        self._convert, self._done = convert, set[str]()

    def __getitem__(self, name: str) -> Any:
        if name not in self._done:
            self[name] = self._convert(name, super().__getitem__(name))
            self._done.add(name)
        return super().__getitem__(name)

    def values(self) -> Any:
        return [self[name] for name in self]

    def items(self) -> Any:
        return [(name, self[name]) for name in self]


class _Wide(State):
    """A rank's state as it would be on the whole graph. Only what is read is fetched."""

    def __init__(self, share: Share, state: State, targets: Tensor) -> None:
        device = share.partition.device

        def value(name: str, own: Any) -> Any:
            if own is share.own_input:
                return share.whole["x"]
            return share.joined(own, share.whole.targets) if is_node_value(name) else own

        def relation(name: str, own: Relation) -> Relation:
            held = cast(Partitioned, own.held)
            given = (each for each in share.whole.relations.values() if each.held is held.whole)
            return (next(given, None) or Relation(held.gathered)).to(device)

        relations = _OnDemand(state.relations, relation), _OnDemand(state.base_relations, relation)
        nodes = share.labels, share.train_nodes, targets.to(device)
        super().__init__(_OnDemand(state.values, value), *relations, *nodes, state.category_counts, state.seed)
        self._narrow, self._memo = state._narrow, share.memo
        self._share, self._own, self._wanted = share, state, targets

    def __contains__(self, name: str) -> bool:
        return name in self._own

    def at_targets(self, name: str) -> Tensor:
        if name not in self._at_targets:
            self._at_targets[name] = self._share.joined(self._own.at_targets(name), self._wanted)
        return self._at_targets[name]
