"""How much work a graph is given.

Every graph of one density has about the same allowance. A large one spends it on a lean table and two boosters. A
smaller one affords a wider table and slower learning, and then further members, the last of them only while validation
shows a gain. Work is counted, never timed, so a seed gives the same model on any machine. Its unit is about a second
of one core, and includes scoring every node once.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gadkit import Graph

# No table of features holds more numbers than this, which is 1 GB.
MOST_CELLS = 250_000_000
# Between these sizes the settings move smoothly from the richest to the leanest.
_RICH_UP_TO, _LEAN_FROM = 15_000, 200_000
# The allowance of the leanest settings is this much for trees, and the features of `_LEAN_FROM` nodes.
_FOR_TREES = 4.0
# This share of it is spent whatever validation shows, so that chance cannot make similar graphs differ much in time.
_CERTAIN = 0.75
_FEWEST_EPOCHS, _MOST_EPOCHS, _LEFT_TO_GAIN = 60, 180, 0.15


class Role(NamedTuple):
    """One member of the ensemble. `best` stands for the columns that the boosters before it gained most from."""

    style: str
    columns: Literal["all", "own", "own and risk", "best"] = "all"
    reads_labels: bool = False
    optional: bool = True


NETWORK = Role("network")
_LATER = (
    Role("small random", "own and risk"),
    Role("deep", "best", reads_labels=True),
    NETWORK,
    Role("shallow", "best", reads_labels=True),
    Role("random", "own"),
    Role("small random", "best"),
    Role("deep", "best"),
)
_RICH = (Role("shallow", optional=False), Role("random"), Role("small random", "best", True, optional=False), *_LATER)
_LEAN = (Role("medium", optional=False), Role("medium", "all", True, optional=False), *_LATER)


@dataclass(frozen=True)
class Workload:
    roles: tuple[Role, ...]
    # The neighbourhood features that are tried, and how many of them a short trial run keeps.
    candidates: int
    kept: int | None
    predicts_risk: bool
    rows: int
    folds: int
    learning_rate: float
    rounds: int
    patience: int
    allowance: float

    @classmethod
    def of(cls, graph: Graph, effort: str) -> "Workload":
        by_size = math.log(_LEAN_FROM / graph.num_nodes) / math.log(_LEAN_FROM / _RICH_UP_TO)
        richness = {"quick": 0.0, "thorough": 1.0}.get(effort, min(1.0, max(0.0, by_size)))

        def between(lean: float, rich: float, power: int = 1) -> float:
            return lean * (rich / lean) ** (richness**power)

        rows = max(30_000, graph.num_nodes // 8)
        allowance = (_FOR_TREES + feature_work(graph, 48) * _LEAN_FROM / graph.num_nodes) * (1 + richness / 4)
        return cls(
            _RICH if richness > 0.5 else _LEAN,
            candidates=round(between(320, 1200, power=2)),
            kept=round(between(48, 1200, power=2)) if richness < 1 else None,
            predicts_risk=richness > 0.75,
            rows=round(between(rows, 1_000_000)),
            folds=round(between(5, 10)),
            learning_rate=between(0.15, 0.04),
            rounds=round(between(min(300, rows // 200), 1500)),
            patience=round(between(10, 50)),
            allowance={"quick": 0.0, "thorough": math.inf}.get(effort, allowance),
        )

    def affords(self, spent: float, more: float, gaining: bool) -> bool:
        return spent + more <= self.allowance and (gaining or spent < _CERTAIN * self.allowance)

    def epochs(self, graph: Graph, spent: float, unexplained: float) -> int:
        """For the network: what the allowance has left, or 0 if that is too little or the trees leave little to gain.

        `unexplained` is their validation loss over that of guessing the base rate.
        """
        if math.isinf(self.allowance):
            return min(_MOST_EPOCHS, self.rounds) if epoch_work(graph) <= 1 else 0
        epochs = int((self.allowance - spent) / epoch_work(graph))
        return min(epochs, _MOST_EPOCHS, self.rounds) if epochs >= _FEWEST_EPOCHS and unexplained > _LEFT_TO_GAIN else 0


def feature_work(graph: Graph, columns: int) -> float:
    """Of computing this many neighbourhood features, and the label features, for training and for scoring."""
    return (8e-6 * graph.num_nodes + 0.45e-6 * _entries(graph)) * (100 + columns) / 150


def epoch_work(graph: Graph) -> float:
    return 2e-8 * _entries(graph) + 1e-6 * graph.num_nodes * (2 + len(graph.relations) + graph.num_features / 150)


def _entries(graph: Graph) -> int:
    """A pass over a shared key visits each node twice."""
    return sum(2 * graph.num_nodes if each.shared_key else each.num_entries for each in graph.relations.values())
