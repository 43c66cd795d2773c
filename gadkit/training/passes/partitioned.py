"""Each rank runs the parts on its own rows. Losses, and parts that learn statistics, see the values of all ranks."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import torch
from torch import Tensor

from gadkit.graph import Relation
from gadkit.graph.partition import Partition
from gadkit.graph.partition import Partitioned as PartitionedRows
from gadkit.hooks import State
from gadkit.hooks.state import is_node_value
from gadkit.ranks import Ranks
from gadkit.training.network import SCORING_BATCH
from gadkit.training.passes.whole import Passes

# What a part may raise when it takes some rows of a graph for all of them.
PART_ERRORS = AttributeError, IndexError, KeyError, TypeError, ValueError


class Partitioned(Passes):
    def prepare(self, training: bool) -> None:
        graph, counts = self.graph, self.schema.category_counts
        structures = [relation.structure for relation in graph.relations.values()]
        self.partition = partition = Partition.balanced(
            structures, graph.num_nodes, cast(Ranks, self.ranks), self.device
        )
        self.whole = whole = State.of(graph, counts, self.seed)
        relations = {name: relation.partitioned(partition) for name, relation in graph.relations.items()}
        state = State.of(graph.at_rows(partition.own, relations).to(self.device), counts, self.seed)
        self._spread = _Spread(partition, whole, state["x"])
        state.widen = self._spread.widener(whole.targets)
        self.prepared = self.network.prepare_state(state, training)
        if training:
            self.network.sampler.start(whole)

    def losses(self, epoch: int) -> Iterator[Tensor]:
        for step, targets in enumerate(self.network.batches(self.whole)):
            self.prepared.widen = self._spread.widener(targets)
            with self.own_draws(epoch, step):
                loss = self._objective(self.prepared, self._spread.own(targets))
            yield loss

    def scores(self, nodes: Tensor) -> Tensor:
        # A part that runs once per batch may exchange rows, so every rank takes as many batches.
        most = int(self.partition.owners(nodes).bincount().max())
        own = self._spread.own(nodes, (most - 1) // SCORING_BATCH * SCORING_BATCH + 1)
        return self._spread.joined(self.network.scores(self.prepared, own), nodes).to(nodes.device)

    def finish(self) -> None:
        self.prepared.widen = self._spread.widener(self.whole.targets)
        self.network.outputs(self.prepared, finish=True)


class _Spread:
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

    def __init__(self, spread: _Spread, state: State, targets: Tensor) -> None:
        device = spread.partition.device

        def value(name: str, own: Any) -> Any:
            if own is spread.own_input:
                return spread.whole["x"]
            return spread.joined(own, spread.whole.targets) if is_node_value(name) else own

        def relation(name: str, own: Relation) -> Relation:
            held = cast(PartitionedRows, own.held)
            given = (each for each in spread.whole.relations.values() if each.held is held.whole)
            return (next(given, None) or Relation(held.gathered)).to(device)

        relations = _OnDemand(state.relations, relation), _OnDemand(state.base_relations, relation)
        nodes = spread.labels, spread.train_nodes, targets.to(device)
        super().__init__(_OnDemand(state.values, value), *relations, *nodes, state.category_counts, state.seed)
        self._narrow, self._memo = state._narrow, spread.memo
        self._spread, self._own, self._wanted = spread, state, targets

    def __contains__(self, name: str) -> bool:
        return name in self._own

    def at_targets(self, name: str) -> Tensor:
        if name not in self._at_targets:
            self._at_targets[name] = self._spread.joined(self._own.at_targets(name), self._wanted)
        return self._at_targets[name]
