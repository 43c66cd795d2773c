"""Dates as ages. Later dates lie beyond all that a model has seen, but their ages do not."""

from collections.abc import Sequence

from torch import Tensor

from gadkit.features.family import Family
from gadkit.hooks import Encoder

IN_DAYS, IN_STEPS = " (days ago)", " (steps ago)"


class Ages(Family, Encoder):
    """How long before `day` each value lies: (N, F). Both are in days since 1970, or else in `steps`."""

    def __init__(self, day: float = 0.0, steps: bool = False) -> None:
        super().__init__()
        self.day, self.steps = day, steps

    def columns(self, inputs: Sequence[str], relation: str = "") -> list[str]:
        return [name + (IN_STEPS if self.steps else IN_DAYS) for name in inputs]

    def forward(self, h: Tensor) -> Tensor:
        return self.day - h
