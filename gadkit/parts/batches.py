"""Mini-batches of sampled neighbourhoods, for graphs that a device does not hold."""

from collections.abc import Iterable

from torch import Tensor

from gadkit.graph import Graph
from gadkit.hooks import BatchSampler, Count, State
from gadkit.parts.samplers import shuffle
from gadkit.scaling import ReceptiveField


class NeighbourBatches(BatchSampler):
    """Steps of at most `batch_size` targets, in which each node sees at most `fanout` neighbours per relation.

    In scoring it sees `scoring_fanout`, the same ones whichever nodes are scored with it. None stands for all.
    """

    def __init__(self, batch_size: Count = 512, fanout: Count | None = 20, scoring_fanout: Count | None = 64) -> None:
        super().__init__()
        self.batch_size, self.fanout, self.scoring_fanout = batch_size, fanout, scoring_fanout

    def split(self, state: State, targets: Tensor) -> Iterable[Tensor]:
        # Dealt out by class, so that each step has its share of the anomalies.
        steps, shuffled = -(-len(targets) // self.batch_size), shuffle(targets)
        by_class = shuffled[state.labels[shuffled].argsort(stable=True)]
        return (by_class[step::steps].contiguous() for step in range(steps))

    def field(self, graph: Graph, targets: Tensor, hops: int, seed: int, sides: bool) -> ReceptiveField:
        fanout = self.fanout if self.training else self.scoring_fanout
        return ReceptiveField(graph, targets, hops, fanout, seed, sides)

    def most_nodes(self, hops: int, relations: int) -> int:
        branches = relations * (self.fanout or 64)
        return max(super().most_nodes(hops, relations), self.batch_size * sum(branches**hop for hop in range(hops + 1)))
