"""Does the high-frequency area fall more without the anomalies than without as many random nodes?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from gadkit.analysis.spectral.laplacians import Laplacian, laplacians_of
from gadkit.analysis.spectral.signals import GraphSignals
from gadkit.errors import InputError
from gadkit.graph import Graph
from gadkit.progress import progress_bar

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Drop:
    """One relation's high-frequency areas. A feature that is zero on all remaining nodes has NaN."""

    full: np.ndarray  # (features,)
    without_anomalies: np.ndarray  # (features,)
    without_random: np.ndarray  # (draws, features)

    @property
    def anomaly_change(self) -> np.ndarray:
        """(features,) relative to the full graph, so negative where anomalies add high frequencies."""
        return self._change(self.without_anomalies)

    @property
    def random_changes(self) -> np.ndarray:
        """(draws, features)."""
        return self._change(self.without_random)

    @property
    def random_change(self) -> np.ndarray:
        """(features,) mean over the draws."""
        return self.random_changes.mean(0)

    @property
    def ranking(self) -> np.ndarray:
        """Rows of the features, from the one whose area owes most to the anomalies."""
        return np.argsort(self.anomaly_change - self.random_change, kind="stable")

    def _change(self, areas: np.ndarray) -> np.ndarray:
        return areas / np.where(self.full > 0, self.full, np.nan) - 1


@dataclass(frozen=True, eq=False)
class DropExperiment:
    laplacian: str
    features: tuple[str, ...]
    num_dropped: int
    relations: Mapping[str, Drop]

    def plot(self) -> "Figure":
        from gadkit.analysis.spectral.plots import drop_figure

        return drop_figure(self)

    def to_dict(self) -> dict[str, Any]:
        """JSON values, with null for NaN."""
        relations = {
            name: {part: np.ma.masked_invalid(areas).tolist() for part, areas in vars(drop).items()}
            for name, drop in self.relations.items()
        }
        return vars(self) | {"features": list(self.features), "relations": relations}


def drop_experiment(
    graph: Graph,
    *,
    laplacian: str = "normalised",
    features: Sequence[str | int] | None = None,
    relations: Sequence[str] | None = None,
    draws: int = 5,
    seed: int = 0,
    progress: bool = False,
) -> DropExperiment:
    """The areas on the whole graph, without its labelled anomalies, and `draws` times without as many random nodes.

    Each Laplacian is built anew on the nodes that remain.
    """
    kept = (graph.labels != 1).nonzero()[:, 0]
    num_dropped = graph.num_nodes - len(kept)
    if not num_dropped or not len(kept):
        raise InputError(
            "The drop experiment needs both labelled anomalies and other nodes; "
            f"{num_dropped:,} of {graph.num_nodes:,} nodes are anomalies."
        )
    if draws < 1:
        raise InputError(f"draws must be at least 1, got {draws}.")
    operators, signals = laplacians_of(graph, laplacian, relations), GraphSignals.of(graph, features)
    results = {}
    with progress_bar("Drop experiment", len(operators) * (draws + 2), progress) as advance:

        def areas(operator: Laplacian, nodes: Tensor | None = None) -> np.ndarray:
            operator = operator if nodes is None else type(operator)(operator.relation.subgraph(nodes))
            found = np.concatenate([operator.area(x) for x in signals.chunks(nodes)])
            advance("")
            return found

        for name, operator in operators.items():
            # Every relation loses the same nodes.
            random = torch.Generator().manual_seed(seed)
            orders = (torch.randperm(graph.num_nodes, generator=random) for _ in range(draws))
            at_random = [areas(operator, order[num_dropped:].sort().values.to(graph.device)) for order in orders]
            results[name] = Drop(areas(operator), areas(operator, kept), np.stack(at_random))
    return DropExperiment(laplacian, signals.names, num_dropped, results)
