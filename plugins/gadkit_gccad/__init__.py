"""GCCAD. Chen, Zhang, Zhang, Dong, Song, Zhang, Xu, Kharlamov, Tang: GCCAD: Graph Contrastive Learning for Anomaly
Detection. IEEE TKDE 2022.
"""

from gadkit import hookimpl
from gadkit_gccad.context import AttendedContext, ContextProjection, MeanContext
from gadkit_gccad.detector import GCCAD
from gadkit_gccad.filters import EdgeGate, GatedSum
from gadkit_gccad.losses import ContextContrast, Link
from gadkit_gccad.nodes import NodeUpdate, Transplant

__all__ = [
    "GCCAD",
    "AttendedContext",
    "ContextContrast",
    "ContextProjection",
    "EdgeGate",
    "GatedSum",
    "Link",
    "MeanContext",
    "NodeUpdate",
    "Transplant",
]


@hookimpl
def gadkit_encoders() -> dict[str, type]:
    context = {
        "mean-context": MeanContext,
        "attended-context": AttendedContext,
        "context-projection": ContextProjection,
    }
    return {**context, "node-update": NodeUpdate, "transplant": Transplant}


@hookimpl
def gadkit_filters() -> dict[str, type]:
    return {"edge-gate": EdgeGate, "gated-sum": GatedSum}


@hookimpl
def gadkit_losses() -> dict[str, type]:
    return {"context-contrast": ContextContrast, "link": Link}


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"gccad": GCCAD}
