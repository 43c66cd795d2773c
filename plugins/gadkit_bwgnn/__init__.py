"""BWGNN. Tang, Li, Gao, Li: Rethinking Graph Neural Networks for Anomaly Detection. ICML 2022."""

from gadkit import hookimpl
from gadkit_bwgnn.chain import OneRelation, RunningSum
from gadkit_bwgnn.detector import BWGNN
from gadkit_bwgnn.wavelets import BetaWavelets

__all__ = ["BWGNN", "BetaWavelets"]


@hookimpl
def gadkit_samplers() -> dict[str, type]:
    return {"one-relation": OneRelation}


@hookimpl
def gadkit_encoders() -> dict[str, type]:
    return {"running-sum": RunningSum}


@hookimpl
def gadkit_filters() -> dict[str, type]:
    return {"beta-wavelets": BetaWavelets}


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"bwgnn": BWGNN}
