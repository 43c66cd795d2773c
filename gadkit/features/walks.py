"""Sums over walks of one and two steps. The second step is divided by the degree of the node that it leaves."""

from functools import cached_property

import torch
from torch import Tensor

from gadkit import ops
from gadkit.graph import Relation
from gadkit.graph.adjacency import Adjacency, offsets_of, runs_of
from gadkit.graph.cliques import Cliques
from gadkit.hooks import State

# A run of float64 sums takes this part of a window.
_RUNS_PER_WINDOW = 8


class Walks:
    """The anomalies and the labelled nodes that walks from `nodes` reach, if they start along `relation`."""

    def __init__(self, relation: Relation, degree: Tensor, labels: Tensor, nodes: Tensor) -> None:
        self.relation, self.nodes, self.discount = relation, nodes, discount_of(degree)
        self.evidence = torch.stack([labels == 1, labels >= 0], 1).float()
        self._two_steps: dict[Relation, Tensor] = {}

    @classmethod
    def of(cls, state: State) -> "Walks":
        """Over the state's one relation, from its targets. For a side, `degree` is that of the whole relation."""
        (relation,) = state.relations.values()
        degree = state.values.get("degree", relation.degree)
        return state.memo("walks", lambda: cls(relation, degree, state.labels, state.targets))

    @cached_property
    def one_step(self) -> Tensor:
        """(N, 4): both plain sums, then both discounted ones."""
        return ops.neighbour_sum(self.relation, torch.cat([self.evidence, self.evidence * self.discount], 1))

    def two_steps(self, second: Relation) -> Tensor:
        """(nodes, 2), without the walks that return. Subtracting those in float64 leaves no trace after rounding."""
        if second is self.relation and second.shared_key:
            return self.evidence.new_zeros(len(self.nodes), 2)
        if second not in self._two_steps:
            evidence, discount = self.evidence.double(), discount_of(second.degree).double()
            if second.weights is not None:
                near = _sums(second, evidence, torch.arange(len(evidence), device=evidence.device))
            else:
                # Whole numbers add up exactly in float32.
                near = self.one_step[:, :2] if second is self.relation else ops.neighbour_sum(second, self.evidence)
            sums, rows = _sums(self.relation, near * discount, self.nodes), evidence[self.nodes, 1].nonzero()[:, 0]
            sums[rows] -= returning(self.relation, second, self.nodes[rows]) * evidence[self.nodes[rows]]
            self._two_steps[second] = sums.clamp_(min=0)
        return self._two_steps[second]

    @property
    def labelled(self) -> Tensor:
        """(nodes,) labelled nodes one step away, and two by this relation or by any that `two_steps` was asked for."""
        seconds = dict.fromkeys([self.relation, *self._two_steps])
        return self.one_step[self.nodes, 1] + sum(self.two_steps(second)[:, 1] for second in seconds)


def discount_of(degree: Tensor) -> Tensor:
    return 1 / degree.clamp(min=1)[:, None]


def returning(first: Relation, second: Relation, nodes: Tensor) -> Tensor:
    """(nodes, 1) float64: the weight of the walks that leave by `first` and come back by `second`."""
    discount = discount_of(second.degree).double()
    if isinstance(first.structure, Cliques) and isinstance(second.structure, Cliques):
        both = first.structure.clique * first.num_nodes + second.structure.clique
        _, pair_of, sizes = both.unique(return_inverse=True, return_counts=True)
        return (sizes[pair_of[nodes], None] - 1) * discount[nodes]
    listed, other = (second, first) if first.shared_key else (first, second)
    return _sums(listed, discount, nodes, other)


def _sums(relation: Relation, values: Tensor, nodes: Tensor, times: Relation | None = None) -> Tensor:
    """The neighbour sums of `nodes` in float64, which the kernels lack. `times` weighs each link a second time."""
    if isinstance(keys := relation.structure, Cliques):
        totals = torch.segment_reduce(values.index_select(0, keys.columns), "sum", offsets=keys.offsets, unsafe=True)
        return totals[keys.clique[nodes]] - values[nodes]
    sums, read = values.new_empty(len(nodes), values.shape[1]), keys.most_of(nodes)
    if times is not None and not times.shared_key:
        read = read.maximum(times.adjacency.most_of(nodes))
    for run in runs_of(offsets_of(read), _RUNS_PER_WINDOW):
        lists = keys.lists_of(nodes[run])
        terms = values.index_select(0, lists.columns)
        again = None if times is None else lists.weights if times is relation else _weights_in(times, lists, nodes[run])
        for weights in (lists.weights, again):
            if weights is not None:
                terms *= weights[:, None]
        sums[run] = torch.segment_reduce(terms, "sum", offsets=lists.offsets, unsafe=True)
    return sums


def _weights_in(relation: Relation, lists: Adjacency, nodes: Tensor) -> Tensor:
    """What the links in the lists of `nodes` weigh in another relation, or 0."""
    if isinstance(keys := relation.structure, Cliques):
        return keys.clique[lists.columns] == keys.clique[nodes][lists.rows]
    own = keys.lists_of(nodes)
    if not own.num_entries:
        return torch.zeros_like(lists.columns)
    wanted, links = (each.rows.long() * relation.num_nodes + each.columns for each in (lists, own))
    links, order = links.sort()
    places = torch.searchsorted(links, wanted).clamp_(max=len(links) - 1)
    return (links[places] == wanted) * (1 if own.weights is None else own.weights[order[places]])
