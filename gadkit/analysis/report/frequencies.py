"""The report's view of the spectrum: a few features on a few relations, at a low polynomial order."""

import math
from collections.abc import Sequence

import numpy as np

from gadkit.analysis import spectrum
from gadkit.analysis.report.charts import Axis, Chart
from gadkit.explain.values import feature_name, typical_values
from gadkit.graph import FeatureStore, Graph

_FEATURES, _RELATIONS, _ORDER, _POINTS = 8, 3, 24, 41
# A large graph gets fewer features, down to one, so that they hold about this many values.
_VALUES = 4_000_000


def energy_by_frequency(graph: Graph, relations: Sequence[str]) -> Chart | None:
    """A line for each of the first relations with links: the centred features' mean share of energy up to a frequency.

    None if there are no links, or no feature varies.
    """
    typical, spread = typical_values(graph)
    varying = (spread > 0).nonzero()[:, 0]
    linked = [name for name in relations if graph.relations[name].num_entries][:_RELATIONS]
    if not (linked and len(varying)):
        return None
    count = min(_FEATURES, math.ceil(_VALUES / graph.num_nodes))
    columns = varying[:: math.ceil(len(varying) / count)]
    signals = FeatureStore(graph.x).columns(columns).double()
    for place, column in enumerate(columns.tolist()):
        if feature_name(graph, column) in graph.categories:
            signals[:, place] = signals[:, place] == typical[column]
    # Halved, so that the differences stay within float32.
    centred = graph.with_features(signals.sub_(signals.nanmean(0)).div_(2))
    frequencies, lines = np.linspace(0, 2, _POINTS), {}
    for name in linked:
        method = "auto" if graph.relations[name].shared_key else "polynomial"
        found = spectrum(centred, relations=[name], method=method, order=_ORDER).relations[name]
        lines[name] = frequencies, found.low_frequency_ratio(frequencies).mean(0)
    return Chart.of(Axis("Frequency: smooth to jagged", 0, 2, "{:g}"), Axis("Feature energy so far"), lines)
