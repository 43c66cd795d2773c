"""A node's surroundings, as one receptive field per step outwards, each within a budget of links."""

import math
from bisect import bisect_right
from collections import defaultdict

import torch
from torch import Tensor

from gadkit.graph import Graph, Relation
from gadkit.scaling import ReceptiveField

# A list that cannot be read whole gives at most this many links, which leaves the next step room for the others.
_LARGEST_SAMPLE = 64
# A model that looks further sees the nodes at this distance as if they had no other neighbours.
_MOST_STEPS = 6
# For a model that reads the whole graph: the steps taken, and how many times the budget may be kept whole instead.
_GLOBAL_STEPS, _WHOLE_GRAPH = 2, 8


class Surroundings:
    """Short lists of neighbours are read whole, and long ones are sampled down to one common quota.

    Attributes:
        distance: (N,) each node's steps from the start, or -1 if it was not met.
        fields: by relation, the receptive fields that were read.
        crowded: the relations in which the start's own neighbours were sampled.
        complete: whether every node and link within `hops` was read.
    """

    def __init__(self, graph: Graph, node: int, hops: float, links: int) -> None:
        self._graph, self._steps, self._sampled = graph, 0, set[str]()
        self.distance = torch.full((graph.num_nodes,), -1, dtype=torch.int8, device=graph.device)
        self.fields: dict[str, list[ReceptiveField]] = defaultdict(list)
        self._inner = self._boundary = torch.arange(0, device=graph.device)
        self._meet(self._boundary.new_tensor([node]))
        self._step(links)
        self.crowded = tuple(name for name in graph.relations if name in self._sampled)
        reached = self._go_everywhere(links) if math.isinf(hops) else self._go_within(hops, links)
        self.complete = reached and not self._sampled
        # Whether a node whose degree the model may read lacks some of its links.
        self.lacks_links = not self.complete or (self._steps <= hops and len(self._boundary) > 0)

    def _go_within(self, hops: float, links: int) -> bool:
        while self._steps < min(hops, _MOST_STEPS) and len(self._boundary):
            self._step(links)
        # Filters read degrees one step beyond their reach.
        if self._steps == hops and not self._sampled and self._next_lists()[1].sum() <= links:
            self._step(links)
        return self._steps >= hops or not len(self._boundary)

    def _go_everywhere(self, links: int) -> bool:
        """Reads the whole graph if it is small, and otherwise a few steps and an even sample of the rest."""
        graph = self._graph
        everyone = torch.arange(graph.num_nodes, device=graph.device)
        size = len(everyone) + sum(len(relation.structure.columns) for relation in graph.relations.values())
        if size <= _WHOLE_GRAPH * links:
            self._meet(everyone)
            self._step(size)
            return True
        while self._steps < _GLOBAL_STEPS:
            self._step(links)
        self._meet(everyone[:: math.ceil(len(everyone) / links)])
        return False

    def _meet(self, nodes: Tensor) -> None:
        new = nodes[self.distance[nodes] < 0].unique()
        self.distance[new] = self._steps
        self._boundary = torch.cat([self._boundary, new])

    def _step(self, links: int) -> None:
        """Reads about `links` links at most, and as many again for each side of a direction."""
        owners, lengths = self._next_lists()
        # With more lists than links, only some of the lists are read.
        stride = max(1, math.ceil(len(lengths) / links))
        quotas = range(1, int(lengths.sum()) + 1)
        quota = max(1, bisect_right(quotas, links, key=lambda quota: int(lengths.clamp(max=quota).sum())))
        met = [self._boundary]
        for number, (name, relation) in enumerate(self._graph.relations.items()):
            nodes, alone = owners[name][number % stride :: stride], self._graph.with_relations({name: relation})
            long = relation.structure.most_of(nodes) > quota
            if long.any() or len(nodes) < len(owners[name]):
                self._sampled.add(name)
            for some, fanout in ((nodes[~long], None), (nodes[long], min(quota, _LARGEST_SAMPLE))):
                if len(some):
                    self.fields[name].append(field := ReceptiveField(alone, some, 1, fanout))
                    met.append(field.nodes)
        self._inner, self._boundary = torch.cat([self._inner, self._boundary]), self._boundary[:0]
        self._steps += 1
        self._meet(torch.cat(met))

    def _next_lists(self) -> tuple[dict[str, Tensor], Tensor]:
        """By relation, the nodes whose lists the next step reads, and the lengths of all those lists."""
        relations = self._graph.relations
        owners = {name: self._owners(relation) for name, relation in relations.items()}
        return owners, torch.cat([relations[name].structure.most_of(nodes) for name, nodes in owners.items()])

    def _owners(self, relation: Relation) -> Tensor:
        nodes = self._boundary[relation.structure.most_of(self._boundary) > 0]
        if not relation.shared_key:
            return nodes
        # The members of a key share one list, which is read once.
        key_of = relation.structure.keys  # type: ignore[union-attr]
        nodes = nodes[~torch.isin(key_of[nodes], key_of[self._inner])]
        keys, order = key_of[nodes].sort(stable=True)
        return nodes[order[keys.diff(prepend=keys.new_full((1,), -1)) != 0]]
