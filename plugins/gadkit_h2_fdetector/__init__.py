"""H2-FDetector. Shi, Cao, Shang, Zhou, Zhou, Wu: H2-FDetector: A GNN-based Fraud Detector with Homophilic and
Heterophilic Connections. WWW 2022.
"""

from gadkit import hookimpl
from gadkit_h2_fdetector.detector import H2FDetector
from gadkit_h2_fdetector.filters import EdgeClassifier, SignedAttention
from gadkit_h2_fdetector.losses import EdgeHinge, Prototype

__all__ = ["EdgeClassifier", "EdgeHinge", "H2FDetector", "Prototype", "SignedAttention"]


@hookimpl
def gadkit_filters() -> dict[str, type]:
    return {"edge-classifier": EdgeClassifier, "signed-attention": SignedAttention}


@hookimpl
def gadkit_losses() -> dict[str, type]:
    return {"edge-hinge": EdgeHinge, "prototype": Prototype}


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"h2-fdetector": H2FDetector}
