"""Ranking metrics, from one sort on the scores' own device. Tied scores always count as one step."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Metric = Literal["auroc", "auprc", "macro_f1"]
TITLES = {"auroc": "AUROC", "auprc": "AUPRC", "recall_at_k": "Recall at K", "macro_f1": "Macro-F1"}


class Ranking:
    """For each distinct score, from the highest down, how many anomalies and normal nodes score at least that."""

    def __init__(self, scores: Tensor, labels: Tensor) -> None:
        ordered, order = scores.sort(descending=True)
        self.scores, counts = ordered.unique_consecutive(return_counts=True)
        flagged = counts.cumsum(0)
        self.hits = labels[order].cumsum(0)[flagged - 1].double()
        self.false_alarms = flagged - self.hits
        self.anomalies, self.normals = self.hits[-1], self.false_alarms[-1]

    def auroc(self) -> float:
        hits, false_alarms = _from_zero(self.hits), _from_zero(self.false_alarms)
        return float(torch.trapezoid(hits, false_alarms) / (self.anomalies * self.normals))

    def auprc(self) -> float:
        """Average precision, without interpolation."""
        precision = self.hits / (self.hits + self.false_alarms)
        return float((_from_zero(self.hits).diff() * precision).sum() / self.anomalies)

    def recall_at_k(self) -> float:
        """The share of anomalies among the top K, K being their number. A tie across the cut counts pro rata."""
        flagged, hits = _from_zero(self.hits + self.false_alarms), _from_zero(self.hits)
        shares = ((self.anomalies - flagged[:-1]) / flagged.diff()).clamp(0, 1)
        return float((shares * hits.diff()).sum() / self.anomalies)

    def macro_f1(self) -> float:
        """At the best threshold."""
        return float(self._macro_f1s(self.hits, self.false_alarms).max())

    def macro_f1_above(self, threshold: float) -> float:
        steps = int((self.scores > threshold).sum())
        return float(self._macro_f1s(_from_zero(self.hits)[steps], _from_zero(self.false_alarms)[steps]))

    def best_threshold(self) -> float:
        """Halfway between the last flagged score and the next, at the best macro-F1 short of flagging everyone."""
        if len(self.scores) == 1:
            return float(self.scores[0])
        step = int(self._macro_f1s(self.hits, self.false_alarms)[:-1].argmax())
        return float(self.scores[step : step + 2].double().mean())

    def _macro_f1s(self, hits: Tensor, false_alarms: Tensor) -> Tensor:
        errors, passed = false_alarms + self.anomalies - hits, self.normals - false_alarms
        return hits / (2 * hits + errors) + passed / (2 * passed + errors)


def _from_zero(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts, (1, 0))


def has_both_classes(labels: Tensor) -> bool:
    return bool((labels == 0).any() and (labels == 1).any())


def evaluate(scores: Tensor, labels: Tensor, threshold: float) -> dict[str, float] | None:
    """The four metrics over the labelled nodes, as fractions; None unless both classes are among them."""
    if not has_both_classes(labels):
        return None
    ranking = Ranking(scores[labels >= 0], labels[labels >= 0])
    return {
        "auroc": ranking.auroc(),
        "auprc": ranking.auprc(),
        "recall_at_k": ranking.recall_at_k(),
        "macro_f1": ranking.macro_f1_above(threshold),
    }


@dataclass(frozen=True)
class Validation:
    """The validation labels, which reach only the code that selects an epoch or a threshold."""

    nodes: Tensor
    labels: Tensor

    def measure(self, scores: Tensor, metric: Metric) -> float:
        """`scores` are those of `nodes`."""
        return getattr(Ranking(scores, self.labels), metric)()
