"""General parts that belong to no one method. They register as any plugin's do."""

from gadkit.hooks import hookimpl
from gadkit.ops.dense import dense as linear
from gadkit.parts.batches import NeighbourBatches
from gadkit.parts.dense import Dense
from gadkit.parts.encoders import MLP, Activation, Classifier, RelationPool
from gadkit.parts.filters import GCN, Chebyshev, NeighbourMean, Order, PolynomialFilter
from gadkit.parts.losses import CrossEntropy, Focal, WeightedCrossEntropy
from gadkit.parts.neighbours import Cap, ExplicitEdges, MergeRelations
from gadkit.parts.samplers import AllNodes, Balanced, Shuffled
from gadkit.parts.scaling import Scale, Scaling

__all__ = [
    "GCN",
    "MLP",
    "Activation",
    "AllNodes",
    "Balanced",
    "Cap",
    "Chebyshev",
    "Classifier",
    "CrossEntropy",
    "Dense",
    "ExplicitEdges",
    "Focal",
    "MergeRelations",
    "NeighbourBatches",
    "NeighbourMean",
    "Order",
    "PolynomialFilter",
    "RelationPool",
    "Scale",
    "Scaling",
    "Shuffled",
    "WeightedCrossEntropy",
    "linear",
]


@hookimpl
def gadkit_samplers() -> dict[str, type]:
    targets = {"all": AllNodes, "shuffled": Shuffled, "balanced": Balanced}
    return {**targets, "merge": MergeRelations, "explicit": ExplicitEdges, "cap": Cap, "neighbours": NeighbourBatches}


@hookimpl
def gadkit_encoders() -> dict[str, type]:
    return {"scale": Scale, "mlp": MLP, "classifier": Classifier, "activation": Activation, "pool": RelationPool}


@hookimpl
def gadkit_filters() -> dict[str, type]:
    return {"gcn": GCN, "chebyshev": Chebyshev, "mean": NeighbourMean}


@hookimpl
def gadkit_losses() -> dict[str, type]:
    return {"cross-entropy": CrossEntropy, "weighted-cross-entropy": WeightedCrossEntropy, "focal": Focal}
