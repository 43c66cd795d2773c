"""CARE-GNN. Dou, Liu, Sun, Deng, Peng, Yu: Enhancing Graph Neural Network-based Fraud Detectors against Camouflaged
Fraudsters. CIKM 2020."""

from gadkit import hookimpl
from gadkit_care_gnn.aggregation import Centre, RelationSum
from gadkit_care_gnn.controller import Controller
from gadkit_care_gnn.detector import CAREGNN
from gadkit_care_gnn.layers import SelectionSettings, selection_recipe
from gadkit_care_gnn.similarity import ScorerLoss, SimilarNeighbours
from gadkit_care_gnn.top_p import TopP

__all__ = ["CAREGNN", "Controller", "SelectionSettings", "SimilarNeighbours", "TopP", "selection_recipe"]


@hookimpl
def gadkit_samplers() -> dict[str, type]:
    return {"top-p": TopP}


@hookimpl
def gadkit_encoders() -> dict[str, type]:
    return {"centre": Centre, "relation-sum": RelationSum}


@hookimpl
def gadkit_losses() -> dict[str, type]:
    return {"scorer": ScorerLoss}


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"care-gnn": CAREGNN}
