"""Weights for averaging the log-odds of several models, chosen on validation nodes."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from gadkit_auto.rows import Rows

# A Dirichlet prior. With few labels the weights stay near equal; with many, a poor model loses its weight.
_PRIOR_STRENGTH = 1.0
_LEAST_WEIGHT = 0.04


class Platt(NamedTuple):
    """Platt scaling of a blend, so that nodes scored by different blends can be ranked together."""

    slope: float = 1.0
    intercept: float = 0.0

    def __call__(self, odds: np.ndarray) -> np.ndarray:
        return self.slope * odds + self.intercept


class Blend(NamedTuple):
    # They add up to 1, and are 0 for the models that are not worth running.
    weights: np.ndarray
    scaling: Platt
    loss: float


def blend(odds: list[np.ndarray], rows: Rows, trust: np.ndarray | float = 1.0) -> Blend:
    """Each row's log-odds are the blend's as far as its `trust` goes, and for the rest the first model's."""
    centre = float(np.average(odds, axis=1, weights=rows.weights).mean())
    models, fallback = np.stack(odds, 1) - centre, (1 - trust) * odds[0]

    def loss_and_errors(blended: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = fallback + trust * blended
        losses = np.logaddexp(0, mixed) - rows.labels * mixed
        return float(rows.weights @ losses), rows.weights * trust * (expit(mixed) - rows.labels)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        weights, (log_slope, shift) = softmax(parameters[:-2]), parameters[-2:]
        scaled = np.exp(log_slope) * models
        loss, errors = loss_and_errors(scaled @ weights + centre + shift)
        pulls = errors @ scaled
        prior = -_PRIOR_STRENGTH * np.log(weights).sum() + log_slope**2 + shift**2 / 2
        to_weights = weights * (pulls - pulls @ weights) + _PRIOR_STRENGTH * (len(weights) * weights - 1)
        return loss + prior, np.append(to_weights, [pulls @ weights + 2 * log_slope, errors.sum() + shift])

    size = len(odds) + 2
    best = minimize(objective, np.zeros(size), jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * size).x
    weights, slope = softmax(best[:-2]), float(np.exp(best[-2]))
    weights[weights < _LEAST_WEIGHT] = 0
    weights /= weights.sum()
    scaling = Platt(slope, float(best[-1]) + centre * (1 - slope))
    return Blend(weights, scaling, loss_and_errors(scaling(weights @ odds))[0])
