"""A residual graph network on rank-scaled and binned features."""

from gadkit import hookimpl
from gadkit_residual_gnn.blocks import ResidualBlock
from gadkit_residual_gnn.detector import ResidualGNN
from gadkit_residual_gnn.ranks import Ranks

__all__ = ["Ranks", "ResidualBlock", "ResidualGNN"]


@hookimpl
def gadkit_encoders() -> dict[str, type]:
    return {"ranks": Ranks}


@hookimpl
def gadkit_filters() -> dict[str, type]:
    return {"residual-block": ResidualBlock}


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"residual-gnn": ResidualGNN}
