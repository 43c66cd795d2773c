"""Scores every node of a graph on disk hop by hop. Fields of two hops would read each node hundreds of times."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Graph
from gadkit.graph.partition import Partition
from gadkit.ops import ReceptiveField
from gadkit.ops.sweeps import Stopped, Sweeps
from gadkit.ranks import Ranks


def swept_scores(
    graph: Graph, fields: Callable[[], Iterable[ReceptiveField]], score: Callable[[Graph], Tensor], device: torch.device
) -> Tensor:
    """`fields` reach one hop around consecutive runs of all nodes. `score` may read edges only as ranks may."""
    sweeps = Sweeps(graph.num_nodes)
    while True:
        sweeps.begin_sweep()
        scores, stopped = [], False
        for field in fields():
            first, count = int(field.targets[0]), len(field.targets)
            rows = slice(start := int(field.nodes[first]), start + count)
            partition = Partition(Ranks(0, 1), (first, first + count), device, sweeps.exchange)
            relations = {name: relation.partitioned(partition) for name, relation in field.relations.items()}
            sweeps.begin_part(rows)
            try:
                scores.append(score(graph.at_rows(rows, relations)).to(graph.device))
            except Stopped:
                stopped = True
        if not stopped:
            return torch.cat(scores)
        if scores:
            raise InputError("The parts of the graph took different numbers of passes over the edges.")
