"""Line charts as coordinates from 0 to 1, which the template draws."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from torch import Tensor

from gadkit.training.metrics import Ranking

_POINTS = 160
Point = tuple[float, float]
Values = TypeVar("Values", float, np.ndarray)


@dataclass(frozen=True)
class Axis:
    title: str
    low: float = 0.0
    high: float = 1.0
    style: str = "{:.0%}"

    def place(self, values: Values) -> Values:
        return (values - self.low) / ((self.high - self.low) or 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        span = (self.high - self.low) or 1
        power = 10 ** math.floor(math.log10(span / 5))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= span * 0.999)
        values = np.arange(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1) * step
        return list(zip(self.place(values).tolist(), map(self.style.format, values), strict=True))


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    # By name: "model", "baseline" or a relation's.
    lines: dict[str, list[Point]]
    marker: Point | None = None

    @classmethod
    def of(
        cls, x: Axis, y: Axis, lines: Mapping[str, tuple[np.ndarray, np.ndarray]], marker: Point | None = None
    ) -> "Chart":
        """From values on the axes' own scales. A marker outside them is left out."""
        placed = {style: _points(x.place(xs), y.place(ys)) for style, (xs, ys) in lines.items()}
        spot = marker and (x.place(marker[0]), y.place(marker[1]))
        return cls(x, y, placed, spot if spot and min(spot) >= 0 and max(spot) <= 1 else None)


def precision_recall(rankings: Mapping[str, Ranking], threshold: float) -> Chart:
    lines = {}
    for style, ranking in rankings.items():
        alerts, recall = _alerts_and_recall(ranking)
        precision = ranking.hits.numpy() / alerts[1:]
        # Each precision holds back to the recall before it, so the area below is the average precision.
        rising = np.flatnonzero(np.diff(recall))
        lines[style] = np.stack([recall[rising], recall[rising + 1]], 1).ravel(), precision[rising].repeat(2)
    flagged, caught = _at_threshold(rankings["model"], threshold)
    marker = (caught, caught * float(rankings["model"].anomalies) / flagged) if flagged else None
    return Chart.of(Axis("Recall: anomalies caught"), Axis("Precision"), lines, marker)


def alert_budget(rankings: Mapping[str, Ranking], threshold: float) -> Chart:
    model = rankings["model"]
    marker = _at_threshold(model, threshold)
    most = min(float(model.anomalies + model.normals), max(4 * float(model.anomalies), 1.25 * marker[0]))
    budgets = np.linspace(0, most, _POINTS)
    lines = {style: (budgets, np.interp(budgets, *_alerts_and_recall(ranking))) for style, ranking in rankings.items()}
    return Chart.of(Axis("Alerts reviewed", 0, most, "{:,.10g}"), Axis("Anomalies caught"), lines, marker)


def scores_by_rank(scores: Tensor, threshold: float) -> Chart:
    """The alert budget without labels: the score at which each number of alerts is reached."""
    flagged = int((scores > threshold).sum())
    top = scores.topk(min(len(scores), max(20, 4 * flagged))).values.numpy()
    axes = Axis("Alerts reviewed", 0, len(top), "{:,.10g}"), Axis("Score", top[-1], top[0], "{:.4g}")
    return Chart.of(*axes, {"model": (np.arange(1, len(top) + 1), top)}, (flagged, threshold))


def _alerts_and_recall(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    alerts, recall = ranking.hits + ranking.false_alarms, ranking.hits / ranking.anomalies
    return np.pad(alerts.numpy(), (1, 0)), np.pad(recall.numpy(), (1, 0))


def _at_threshold(ranking: Ranking, threshold: float) -> tuple[float, float]:
    alerts, recall = _alerts_and_recall(ranking)
    steps = int((ranking.scores > threshold).sum())
    return float(alerts[steps]), float(recall[steps])


def _points(xs: np.ndarray, ys: np.ndarray) -> list[Point]:
    kept = np.unique(np.linspace(0, len(xs) - 1, 2 * _POINTS).round().astype(int))
    return list(zip(xs[kept].tolist(), ys[kept].tolist(), strict=True))
