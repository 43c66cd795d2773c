"""From a detector's raw scores to probabilities and flags."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor

# Even if validation finds the scores useless, calibration must keep their order.
_LEAST_SLOPE = 1e-2
# Beyond these log-odds a probability is meaningless, and is only kept from rounding to 0 or 1.
_CERTAIN = 20.0


@dataclass(frozen=True)
class Calibration:
    """Platt scaling: the probability of an anomaly is sigmoid(slope × raw score + intercept)."""

    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def fit(cls, raw: Tensor, labels: Tensor) -> "Calibration":
        scores, anomalous = raw.double().cpu().numpy(), labels.cpu().numpy() == 1
        centre = float(np.median(scores))
        distances = np.abs(scores - centre)
        unit = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        design = np.stack([(scores - centre) / unit, np.ones_like(scores)], 1)
        # Platt's softened targets keep the slope finite when validation is separated perfectly.
        targets = np.where(anomalous, (anomalous.sum() + 1) / (anomalous.sum() + 2), 1 / ((~anomalous).sum() + 2))

        def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            odds = design @ parameters
            return np.mean(np.logaddexp(0, odds) - targets * odds), (expit(odds) - targets) @ design / len(odds)

        bounds = [(_LEAST_SLOPE / max(1.0, np.quantile(distances, 0.99) / unit), None), (None, None)]
        slope, intercept = minimize(loss_and_gradient, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(float(slope / unit), float(intercept - slope * centre / unit))

    def __call__(self, raw: Tensor) -> Tensor:
        odds = self.slope * raw.double() + self.intercept
        kept = odds.clamp(-_CERTAIN, _CERTAIN)
        return torch.sigmoid(kept + torch.asinh(odds - kept) / 4)


def budget_threshold(scores: Tensor, budget: int) -> float:
    """The lowest threshold that at most `budget` scores exceed."""
    if budget >= len(scores):
        return float(np.nextafter(float(scores.min()), -np.inf))
    return float(scores.kthvalue(len(scores) - budget).values)
