"""How much work a graph is given. Only its size decides."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from gadkit import Graph

# No table of features holds more numbers than this, which is 1 GB.
MOST_CELLS = 250_000_000
_THOROUGH_UP_TO_NODES = 60_000
_NEURAL_UP_TO_WORK = 4_000_000


class Role(NamedTuple):
    """One booster of the ensemble. `best` stands for the columns that the boosters before it gained most from."""

    style: str
    columns: Literal["all", "own", "best"]
    reads_labels: bool = False


@dataclass(frozen=True)
class Workload:
    roles: tuple[Role, ...]
    # The neighbourhood features that are tried, and how many of them a short trial run keeps.
    candidates: int
    kept: int | None
    rows: int
    folds: int
    learning_rate: float
    rounds: int
    patience: int


def workload_for(graph: Graph, level: str) -> Workload:
    if level == "thorough" or (level == "auto" and graph.num_nodes <= _THOROUGH_UP_TO_NODES):
        first = Role("shallow", "all"), Role("random", "all"), Role("random", "own")
        later = (Role(style, "best", labels) for labels in (False, True) for style in ("shallow", "random", "deep"))
        roles = (*first, *later)
        return Workload(roles, 1200, kept=None, rows=1_000_000, folds=10, learning_rate=0.04, rounds=1500, patience=50)
    roles = (Role("medium", "all"), Role("medium", "all", reads_labels=True))
    rows = max(30_000, graph.num_nodes // 8)
    rounds = min(300, rows // 200)
    return Workload(roles, 320, kept=48, rows=rows, folds=5, learning_rate=0.15, rounds=rounds, patience=10)


def affords_network(graph: Graph) -> bool:
    """The work of an epoch is counted in edge visits."""
    entries = sum(graph.num_nodes if each.shared_key else each.num_entries for each in graph.relations.values())
    return entries + graph.num_nodes * (20 * len(graph.relations) + graph.num_features / 4) <= _NEURAL_UP_TO_WORK
