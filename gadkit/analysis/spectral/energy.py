"""The energy distribution, low-frequency ratio and high-frequency area of Tang et al. (ICML 2022)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from gadkit.analysis.spectral.laplacians import Laplacian, laplacians_of
from gadkit.analysis.spectral.measures import Eigenvalues, Moments
from gadkit.analysis.spectral.signals import GraphSignals
from gadkit.errors import InputError, unknown_name
from gadkit.graph import Graph
from gadkit.hooks.settings import checked
from gadkit.progress import progress_bar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gadkit.analysis.spectral.drop import DropExperiment

EXACT_BY_DEFAULT = 2_000
EXACT_AT_MOST = 10_000
MAX_ORDER = 4_096
MAX_BINS = 1_001
_METHODS = ("auto", "exact", "polynomial")


@dataclass(frozen=True, eq=False)
class RelationSpectrum:
    """One relation's figures. Every array has a row for each of `Spectrum.features`."""

    bin_edges: np.ndarray
    high_frequency_area: np.ndarray
    measure: Eigenvalues | Moments

    @property
    def exact(self) -> bool:
        return isinstance(self.measure, Eigenvalues)

    @property
    def energy(self) -> np.ndarray:
        """(features, bins) shares of energy. Each row sums to 1."""
        return np.diff(self.low_frequency_ratio(self.bin_edges[1:]), prepend=0).clip(min=0)

    def low_frequency_ratio(self, cutoff: float | Sequence[float] | np.ndarray) -> np.ndarray:
        """(features,) share of energy at frequencies up to `cutoff`, or (features, cutoffs) for several."""
        cutoffs = np.asarray(cutoff, dtype=np.float64)
        return self.measure.up_to(cutoffs.ravel()).reshape(len(self.high_frequency_area), *cutoffs.shape)


@dataclass(frozen=True, eq=False)
class Spectrum:
    laplacian: str
    features: tuple[str, ...]
    skipped: tuple[str, ...]  # features that are zero or missing on every node
    relations: Mapping[str, RelationSpectrum]

    def plot(self, drop: "DropExperiment | None" = None) -> "Figure":
        """A row per relation: energy, low-frequency ratio, the largest areas and, if given, the drop experiment."""
        from gadkit.analysis.spectral.plots import spectrum_figure

        if drop is not None and drop.laplacian != self.laplacian:
            raise InputError(f"The spectrum has the {self.laplacian} Laplacian, and the drop experiment the other.")
        return spectrum_figure(self, drop)

    def to_dict(self) -> dict[str, Any]:
        """JSON values. The low-frequency ratio is given at the upper edge of each bin."""
        relations = {
            name: {
                "exact": relation.exact,
                "bin_edges": relation.bin_edges.tolist(),
                "energy": relation.energy.tolist(),
                "low_frequency_ratio": relation.low_frequency_ratio(relation.bin_edges[1:]).tolist(),
                "high_frequency_area": relation.high_frequency_area.tolist(),
            }
            for name, relation in self.relations.items()
        }
        names = {"features": list(self.features), "skipped": list(self.skipped)}
        return {"laplacian": self.laplacian, **names, "relations": relations}


def spectrum(
    graph: Graph,
    *,
    laplacian: str = "normalised",
    features: Sequence[str | int] | None = None,
    relations: Sequence[str] | None = None,
    bins: int = 21,
    method: str = "auto",
    order: int = 128,
    progress: bool = False,
) -> Spectrum:
    """How each feature's energy is spread over each relation's frequencies. Labels play no part.

    Args:
        laplacian: "normalised" or "combinatorial".
        features: names or column numbers; all by default. A categorical one gives its commonest values' indicators.
        relations: names; all by default.
        bins: the first and last are half as wide, so that the often repeated eigenvalues 0.5, 1 and 1.5 lie mid-bin.
        method: "exact", "polynomial", or "auto", which is exact on up to 2,000 nodes and on shared keys.
        order: of the polynomial, which takes order / 2 passes over the edges. The area is never approximated.
    """
    if method not in _METHODS:
        raise unknown_name("method", method, _METHODS)
    bins, order = checked(bins, int, "bins"), checked(order, int, "order")
    if not (2 <= bins <= MAX_BINS and 2 <= order <= MAX_ORDER):
        raise InputError(f"bins must be from 2 to {MAX_BINS} and order from 2 to {MAX_ORDER}, got {bins} and {order}.")
    operators = laplacians_of(graph, laplacian, relations)
    has_single_edges = not all(operator.relation.shared_key for operator in operators.values())
    if method == "exact" and has_single_edges and graph.num_nodes > EXACT_AT_MOST:
        raise InputError(f"The exact method takes up to {EXACT_AT_MOST:,} nodes, got {graph.num_nodes:,}; use auto.")
    signals = GraphSignals.of(graph, features)
    positions = np.linspace(-0.5 / (bins - 1), 1 + 0.5 / (bins - 1), bins + 1).clip(0, 1)
    results = {}
    with progress_bar("Spectrum", len(operators) * len(signals.members), progress) as advance:

        def chunks(name: str, areas: list[np.ndarray]) -> Iterator[Tensor]:
            for x in signals.chunks():
                areas.append(operators[name].area(x))
                yield x
                for _ in range(x.shape[1]):
                    advance(name)

        for name, operator in operators.items():
            areas: list[np.ndarray] = []
            measure = _measure(operator, chunks(name, areas), method, order)
            results[name] = RelationSpectrum(operator.spread(positions), np.concatenate(areas), measure)
    return Spectrum(laplacian, signals.names, signals.skipped, results)


def plot_right_shift(spectra: Mapping[str, Spectrum], relation: str | None = None) -> "Figure":
    """The mean energy and low-frequency ratio of several spectra together, on `relation` or on the first of each."""
    from gadkit.analysis.spectral.plots import comparison_figure

    if len({result.laplacian for result in spectra.values()}) != 1:
        raise InputError("Give one or more spectra, all of the same Laplacian.")
    return comparison_figure(spectra, relation)


def _measure(laplacian: Laplacian, chunks: Iterator[Tensor], method: str, order: int) -> Eigenvalues | Moments:
    if method != "polynomial" and laplacian.relation.shared_key:
        return Eigenvalues.of_cliques(laplacian, chunks)
    if method == "exact" or (method == "auto" and laplacian.relation.num_nodes <= EXACT_BY_DEFAULT):
        return Eigenvalues.by_decomposition(laplacian, chunks)
    return Moments.by_recurrence(laplacian, chunks, order)
