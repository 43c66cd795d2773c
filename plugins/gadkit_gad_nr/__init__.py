"""GAD-NR. Roy et al.: Graph Anomaly Detection via Neighborhood Reconstruction. WSDM 2024."""

from gadkit import hookimpl
from gadkit_gad_nr.decoders import DegreeDecoder, FeatureDecoder
from gadkit_gad_nr.detector import GADNR
from gadkit_gad_nr.encoding import Projection, SelfAndMean, Subset
from gadkit_gad_nr.loss import NeighbourhoodReconstruction
from gadkit_gad_nr.neighbours import NeighbourDecoder

__all__ = ["GADNR"]


@hookimpl
def gadkit_samplers() -> dict[str, type]:
    return {"subset": Subset}


@hookimpl
def gadkit_encoders() -> dict[str, type]:
    return {"projection": Projection, "feature-decoder": FeatureDecoder}


@hookimpl
def gadkit_filters() -> dict[str, type]:
    return {"sage": SelfAndMean, "degree-decoder": DegreeDecoder, "neighbour-decoder": NeighbourDecoder}


@hookimpl
def gadkit_losses() -> dict[str, type]:
    return {"neighbourhood-reconstruction": NeighbourhoodReconstruction}


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"gad-nr": GADNR}
