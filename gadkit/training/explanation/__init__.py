"""Why a node has its score, for any detector: each cause is removed and the node is scored again."""

from gadkit.training.explanation.causes import Cause, Explanation, FeatureCause, NeighbourCause, RelationCause
from gadkit.training.explanation.explainer import Effort, Explainer, explain

__all__ = ["Cause", "Effort", "Explainer", "Explanation", "FeatureCause", "NeighbourCause", "RelationCause", "explain"]
