"""The core's scaling, used outside a recipe."""

import torch
from torch import Tensor

from gadkit.hooks import State
from gadkit.parts import Scale, Scaling

_INDICATORS_PER_COLUMN = 8
_SAMPLE_ROWS = 20_000


def sample(count: int, limit: int = _SAMPLE_ROWS) -> Tensor:
    """At most `limit` of `count` rows, in order."""
    return torch.randperm(count)[:limit].sort().values


def scaler(category_counts: list[int], x: Tensor | None = None, method: Scaling = "robust") -> Scale:
    """Fitted to `x`, or else ready for a stored state."""
    none = torch.empty(0, dtype=torch.long)
    state = State({"x": x}, {}, {}, none, none, none, tuple(category_counts), seed=0)
    scale = Scale(method, _INDICATORS_PER_COLUMN)
    scale.build(state)
    if x is not None:
        scale.to(x.device).start(state)
    return scale
