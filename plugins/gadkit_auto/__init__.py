"""The default detector: boosted trees over graph features, or outlier scores where there are no labels."""

from gadkit import hookimpl
from gadkit_auto.detector import Auto
from gadkit_auto.risk import NeighbourRisk

__all__ = ["Auto", "NeighbourRisk"]


@hookimpl
def gadkit_filters() -> dict[str, type]:
    return {"neighbour-risk": NeighbourRisk}


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"auto": Auto}
