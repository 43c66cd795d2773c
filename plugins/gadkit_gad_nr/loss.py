"""The objective and the score, both weighted sums of the three errors."""

from typing import Literal

import torch
from torch import Tensor

from gadkit import InputError
from gadkit.hooks import Count, Loss, NonNegative, State

ScoreUnit = Literal["mean", "range"]

TERMS = ("feature", "degree", "neighbour")
# The weight of each error, over its unit, in the score.
_SCORE_WEIGHTS = (2.0, 1.0, 1.0)
# What the schedule adds to the feature weight.
_FEATURE_STEP = 0.5


class NeighbourhoodReconstruction(Loss):
    """Trains on the weighted errors, and scores by each error over its mean or range on the training graph.

    A term of weight 0 is left out of the score too. Every `schedule_every` epochs the feature weight gains 0.5 and the
    degree weight is multiplied by `degree_factor`.
    """

    reads = tuple(f"{term}_error" for term in TERMS)
    supervised = False

    units: Tensor

    def __init__(
        self,
        feature_weight: NonNegative = 0.8,
        degree_weight: NonNegative = 0.5,
        neighbour_weight: NonNegative = 0.001,
        schedule_every: Count | None = None,
        degree_factor: NonNegative = 0.5,
        score_unit: ScoreUnit = "range",
    ) -> None:
        super().__init__()
        self.weights = [feature_weight, degree_weight, neighbour_weight]
        self.scored = [factor * (weight > 0) for factor, weight in zip(_SCORE_WEIGHTS, self.weights, strict=True)]
        self.schedule_every, self.degree_factor, self.score_unit = schedule_every, degree_factor, score_unit
        if not any(self.weights):
            raise InputError("At least one of feature_weight, degree_weight and neighbour_weight must be above 0.")

    def build(self, state: State) -> None:
        self.register_buffer("units", torch.ones(len(TERMS)))

    def errors(self, state: State) -> Tensor:
        return torch.stack([state.at_targets(name) for name in self.reads], 1)

    def forward(self, state: State) -> Tensor:
        return torch.stack([*map(torch.mul, self.errors(state).mean(0), self.weights)]).sum()

    def end_epoch(self, epoch: int) -> None:
        if self.schedule_every and (epoch + 1) % self.schedule_every == 0:
            self.weights[0] += _FEATURE_STEP * (self.weights[0] > 0)
            self.weights[1] *= self.degree_factor

    def finish(self, state: State) -> None:
        errors = self.errors(state)
        units = errors.mean(0) if self.score_unit == "mean" else errors.amax(0) - errors.amin(0)
        self.units.copy_(torch.where(units > 0, units, 1))

    def score(self, state: State) -> Tensor:
        return (self.errors(state) / self.units * self.units.new_tensor(self.scored)).sum(1)
