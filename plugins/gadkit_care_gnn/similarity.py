"""Label-aware similarity: nodes are alike if a linear classifier scores them alike."""

from torch import Tensor, nn

from gadkit import Relation
from gadkit.hooks import Sampler, State
from gadkit.parts import CrossEntropy


class SimilarNeighbours(Sampler):
    """Scores every node with s = Lin(h), and lets `choose` thin out each relation by those scores.

    No gradient passes through the choice, so the scorer learns from the loss `scorer` alone.
    """

    extra_hops = 2
    reads: tuple[str, ...] = ("h",)
    writes: tuple[str, ...] = ("scorer_logits",)
    supervised = True

    def build(self, state: State) -> None:
        self.scorer = nn.Linear(state["h"][0].numel(), 2)

    def choose(self, state: State, candidates: dict[str, Relation], logits: Tensor) -> dict[str, Relation]:
        raise NotImplementedError

    def run(self, state: State) -> None:
        state["scorer_logits"] = logits = self.scorer(state["h"].flatten(1))
        state.relations = self.choose(
            state, {name: _all_edges(state, name) for name in state.relations}, logits.detach()
        )


class ScorerLoss(CrossEntropy):
    """The cross-entropy of the scorer by which the latest sampler chose neighbours."""

    reads = ("scorer_logits",)


def _all_edges(state: State, name: str) -> Relation:
    """A later layer chooses among all neighbours, and not among those that an earlier one kept."""
    relation = state.base_relations.get(name, state.relations[name])
    if not (relation.shared_key or relation.in_subgraph):
        return relation
    return state.memo(("explicit", relation), lambda: relation.explicit(seed=state.seed))
