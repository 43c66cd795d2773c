"""Each rank runs the parts on its own rows."""

from collections.abc import Iterator
from typing import cast

from torch import Tensor

from gadkit.hooks import State
from gadkit.ranks import Ranks
from gadkit.scaling.partitions import Share, balanced_partition
from gadkit.training.network import SCORING_BATCH
from gadkit.training.strategies.strategy import Strategy


class OnRanks(Strategy):
    def prepare(self, training: bool) -> None:
        graph, counts = self.graph, self.schema.category_counts
        structures = [relation.structure for relation in graph.relations.values()]
        self.partition = partition = balanced_partition(
            structures, graph.num_nodes, cast(Ranks, self.ranks), self.device
        )
        self.whole = whole = State.of(graph, counts, self.seed)
        relations = {name: relation.partitioned(partition) for name, relation in graph.relations.items()}
        state = State.of(graph.at_rows(partition.own, relations).to(self.device), counts, self.seed)
        self._share = Share(partition, whole, state["x"])
        state.widen = self._share.widener(whole.targets)
        self.prepared = self.network.prepare_state(state, training)
        if training:
            self.network.sampler.start(whole)

    def losses(self, epoch: int) -> Iterator[Tensor]:
        for step, targets in enumerate(self.network.batches(self.whole)):
            self.prepared.widen = self._share.widener(targets)
            with self.own_draws(epoch, step):
                loss = self._objective(self.prepared, self._share.own(targets))
            yield loss

    def scores(self, nodes: Tensor) -> Tensor:
        # A part that runs once per batch may exchange rows, so every rank takes as many batches.
        most = int(self.partition.owners(nodes).bincount().max())
        own = self._share.own(nodes, (most - 1) // SCORING_BATCH * SCORING_BATCH + 1)
        return self._share.joined(self.network.scores(self.prepared, own), nodes).to(nodes.device)

    def finish(self) -> None:
        self.prepared.widen = self._share.widener(self.whole.targets)
        self.network.outputs(self.prepared, finish=True)
