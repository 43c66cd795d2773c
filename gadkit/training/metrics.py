"""Ranking metrics and their intervals, from one sort on the scores' own device. Tied scores count as one step."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

Metric = Literal["auroc", "auprc", "macro_f1"]
TITLES = {"auroc": "AUROC", "auprc": "AUPRC", "recall_at_k": "Recall at K", "macro_f1": "Macro-F1"}

_RESAMPLES, _QUANTILES = 1000, (0.025, 0.975)
# Beyond this many anomalies the bootstrap merges neighbouring steps, so that its cost does not grow.
_DISTINCT_ANOMALIES = 200


class Counts:
    """(..., steps): how many anomalies (`hits`) and normal nodes are flagged at each of some falling thresholds.

    The last threshold flags everyone. Each metric has the shape (...).
    """

    def __init__(self, hits: Tensor, false_alarms: Tensor) -> None:
        self.hits, self.false_alarms = hits, false_alarms
        self.anomalies, self.normals = hits[..., -1], false_alarms[..., -1]

    def auroc(self) -> Tensor:
        return torch.trapezoid(_from_zero(self.hits), _from_zero(self.false_alarms)) / (self.anomalies * self.normals)

    def auprc(self) -> Tensor:
        """Average precision, without interpolation."""
        precision = self.hits / (self.hits + self.false_alarms).clamp(min=1)
        return (_from_zero(self.hits).diff() * precision).sum(-1) / self.anomalies

    def recall_at_k(self) -> Tensor:
        """The share of anomalies among the top K, K being their number. A tie across the cut counts pro rata."""
        flagged = _from_zero(self.hits + self.false_alarms)
        shares = ((self.anomalies[..., None] - flagged[..., :-1]) / flagged.diff().clamp(min=1)).clamp(0, 1)
        return (shares * _from_zero(self.hits).diff()).sum(-1) / self.anomalies

    def macro_f1s(self) -> Tensor:
        """(..., 1 + steps): with nobody flagged, and at each threshold."""
        hits, false_alarms = _from_zero(self.hits), _from_zero(self.false_alarms)
        errors, passed = false_alarms + self.anomalies[..., None] - hits, self.normals[..., None] - false_alarms
        return hits / (2 * hits + errors) + passed / (2 * passed + errors)

    def macro_f1(self) -> Tensor:
        """At the best threshold."""
        return self.macro_f1s()[..., 1:].amax(-1)

    def metrics(self, flagged_steps: int) -> Tensor:
        """(4, ...) in the order of `TITLES`."""
        return torch.stack([self.auroc(), self.auprc(), self.recall_at_k(), self.macro_f1s()[..., flagged_steps]])


class Ranking(Counts):
    """The counts at each distinct score, from the highest down."""

    def __init__(self, scores: Tensor, labels: Tensor) -> None:
        ordered, order = scores.sort(descending=True)
        self.scores, counts = ordered.unique_consecutive(return_counts=True)
        flagged = counts.cumsum(0)
        hits = labels[order].cumsum(0)[flagged - 1].double()
        super().__init__(hits, flagged - hits)

    def best_threshold(self) -> float:
        """Halfway between the last flagged score and the next, at the best macro-F1 short of flagging everyone."""
        if len(self.scores) == 1:
            return float(self.scores[0])
        step = int(self.macro_f1s()[1:-1].argmax())
        return float(self.scores[step : step + 2].double().mean())


def _from_zero(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts, (1, 0))


def has_both_classes(labels: Tensor) -> bool:
    return bool((labels == 0).any() and (labels == 1).any())


def evaluate(scores: Tensor, labels: Tensor, threshold: float, seed: int = 0) -> dict[str, Any] | None:
    """Measure scores against labels.

    Args:
        scores, labels: (n,) each. Nodes whose label is -1 are left out.
        threshold: macro-F1 counts the scores above it as flagged.
        seed: of the bootstrap.

    Returns:
        `auroc`, `auprc`, `recall_at_k` and `macro_f1` as fractions, and for each a 95% interval such as
        `auroc_interval: [low, high]`. None unless there are labels of both classes.
    """
    if not has_both_classes(labels):
        return None
    ranking = Ranking(scores[labels >= 0], labels[labels >= 0])
    flagged_steps = int((ranking.scores > threshold).sum())
    values = ranking.metrics(flagged_steps).cpu()
    errors = _bootstrap_errors(Counts(ranking.hits.cpu(), ranking.false_alarms.cpu()), flagged_steps, seed)
    low, high = errors.quantile(errors.new_tensor(_QUANTILES), dim=1)
    intervals = torch.stack([values + low.clamp(max=0), values + high.clamp(min=0)], 1).clamp(0, 1)
    names = [*TITLES, *(f"{name}_interval" for name in TITLES)]
    return dict(zip(names, values.tolist() + intervals.tolist(), strict=True))


def _bootstrap_errors(counts: Counts, flagged_steps: int, seed: int) -> Tensor:
    """(4, resamples): how far the metrics move when each class is drawn again, with replacement.

    A run of steps without an anomaly counts like one step, so a resample only needs how many nodes fall in each run.
    """
    last = len(counts.hits) - 1
    marks = torch.linspace(1, float(counts.anomalies), _DISTINCT_ANOMALIES, dtype=torch.float64).round()
    at_marks = torch.searchsorted(counts.hits, marks)
    kept = torch.cat([at_marks - 1, at_marks, torch.tensor([flagged_steps - 1, last])]).clamp(min=0).unique()
    merged, flagged_steps = Counts(counts.hits[kept], counts.false_alarms[kept]), int((kept < flagged_steps).sum())
    random = np.random.default_rng(seed)

    def resampled(running: Tensor) -> Tensor:
        drawn = random.multinomial(int(running[-1]), (_from_zero(running).diff() / running[-1]).numpy(), _RESAMPLES)
        return torch.from_numpy(drawn).cumsum(1).double()

    resamples = Counts(resampled(merged.hits), resampled(merged.false_alarms))
    return resamples.metrics(flagged_steps) - merged.metrics(flagged_steps)[:, None]


@dataclass(frozen=True)
class Validation:
    """The validation labels, which reach only the code that selects an epoch or a threshold."""

    nodes: Tensor
    labels: Tensor

    def measure(self, scores: Tensor, metric: Metric) -> float:
        """`scores` are those of `nodes`."""
        return float(getattr(Ranking(scores, self.labels), metric)())
