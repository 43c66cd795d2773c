"""Why a node has its score, for any detector: each cause is removed and the node is scored again."""

from gadkit.explain.causes import Cause, Explanation, FeatureCause, NeighbourCause, RelationCause
from gadkit.explain.explainer import DerivedColumns, Effort, Explainer

__all__ = [
    "Cause",
    "DerivedColumns",
    "Effort",
    "Explainer",
    "Explanation",
    "FeatureCause",
    "NeighbourCause",
    "RelationCause",
]
