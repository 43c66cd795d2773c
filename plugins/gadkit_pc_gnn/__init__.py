"""PC-GNN. Liu, Ao, Qin, Chi, Feng, Yang, He: Pick and Choose: A GNN-based Imbalanced Learning Approach for Fraud
Detection. WWW 2021."""

from gadkit import hookimpl
from gadkit_pc_gnn.aggregation import RelationConcat
from gadkit_pc_gnn.choose import Choose
from gadkit_pc_gnn.detector import PCGNN
from gadkit_pc_gnn.pick import Pick

__all__ = ["PCGNN", "Choose", "Pick"]


@hookimpl
def gadkit_samplers() -> dict[str, type]:
    return {"pick": Pick, "choose": Choose}


@hookimpl
def gadkit_encoders() -> dict[str, type]:
    return {"relation-concat": RelationConcat}


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"pc-gnn": PCGNN}
