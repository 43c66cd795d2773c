"""Named feature families, and the fitted pipeline that runs them. They register as any plugin's parts do."""

from gadkit.features.ages import Ages
from gadkit.features.catalogue import Choice
from gadkit.features.degrees import AppendDegrees, Degrees
from gadkit.features.edge_summaries import EdgeSummaries
from gadkit.features.family import Family
from gadkit.features.labels import NeighbourLabels
from gadkit.features.own_values import OwnValues
from gadkit.features.paths import PathLabels, PathMeans
from gadkit.features.pipeline import FeatureRows, Pipeline
from gadkit.features.signals import Signals, scaler
from gadkit.features.statistics import BetaBands, NeighbourStatistics, Statistics
from gadkit.features.table import FeatureTable
from gadkit.hooks import hookimpl

__all__ = [
    "Ages",
    "AppendDegrees",
    "BetaBands",
    "Choice",
    "Degrees",
    "EdgeSummaries",
    "Family",
    "FeatureRows",
    "FeatureTable",
    "NeighbourLabels",
    "NeighbourStatistics",
    "OwnValues",
    "PathLabels",
    "PathMeans",
    "Pipeline",
    "Signals",
    "Statistics",
    "scaler",
]


@hookimpl
def gadkit_filters() -> dict[str, type]:
    return {
        "degrees": Degrees,
        "append-degrees": AppendDegrees,
        "neighbour-statistics": NeighbourStatistics,
        "beta-bands": BetaBands,
        "neighbour-labels": NeighbourLabels,
        "path-means": PathMeans,
        "path-labels": PathLabels,
        "edge-summaries": EdgeSummaries,
    }


@hookimpl
def gadkit_encoders() -> dict[str, type]:
    return {"ages": Ages}
