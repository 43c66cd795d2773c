"""Samplers that choose once per graph which neighbours nodes see."""

from gadkit import ops
from gadkit.graph import union
from gadkit.graph.relation import EXPLICIT_NEIGHBOURS
from gadkit.hooks import Count, Sampler, State


class FixedNeighbours(Sampler):
    chooses = "neighbours"
    extra_hops = 0

    @property
    def fixed(self) -> bool:
        return True


class MergeRelations(FixedNeighbours):
    """One relation in which each linked pair counts once."""

    def run(self, state: State) -> None:
        state.relations = {"merged": union(state.relations.values(), state.seed)}


class ExplicitEdges(FixedNeighbours):
    """Single edges for the methods that score them: shared keys are sampled down to `limit` neighbours per node."""

    def __init__(self, limit: Count = EXPLICIT_NEIGHBOURS, self_loops: bool = False) -> None:
        super().__init__()
        self.limit, self.self_loops = limit, self_loops

    def run(self, state: State) -> None:
        explicit = {name: relation.explicit(self.limit, state.seed) for name, relation in state.relations.items()}
        state.relations = {
            name: edges.with_self_loops() if self.self_loops else edges for name, edges in explicit.items()
        }


class Cap(FixedNeighbours):
    """At most `limit` random neighbours per node and relation."""

    extra_hops = 2

    def __init__(self, limit: Count = 64) -> None:
        super().__init__()
        self.limit = limit

    def run(self, state: State) -> None:
        state.relations = {
            name: ops.sample_neighbours(relation, self.limit, state.seed) for name, relation in state.relations.items()
        }
