"""GHRN. Gao, Wang, He, Liu, Feng, Zhang: Addressing Heterophily in Graph Anomaly Detection. WWW 2023."""

from gadkit import hookimpl
from gadkit_ghrn.detector import GHRN
from gadkit_ghrn.pruning import prune

__all__ = ["GHRN", "prune"]


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"ghrn": GHRN}
