"""Weights for averaging the log-odds of several models, chosen on validation nodes."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from gadkit_auto.rows import Rows

# A Dirichlet prior. With few labels the weights stay near equal; with many, a poor model loses its weight.
_PRIOR_STRENGTH = 0.5
_LEAST_WEIGHT = 0.04


class Blend(NamedTuple):
    weights: np.ndarray
    loss: float


def blend(odds: list[np.ndarray], rows: Rows) -> Blend:
    """The weights add up to 1, and are 0 for the models that are not worth running."""
    centre = np.average(odds, axis=1, weights=rows.weights).mean()
    models = np.stack(odds, 1) - centre

    def loss_and_errors(blended: np.ndarray) -> tuple[float, np.ndarray]:
        losses = np.logaddexp(0, blended) - rows.labels * blended
        return float(rows.weights @ losses), rows.weights * (expit(blended) - rows.labels)

    # Scores are calibrated afterwards, so a slope and a shift come free here.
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
    weights = softmax(best[:-2])
    weights[weights < _LEAST_WEIGHT] = 0
    weights /= weights.sum()
    return Blend(weights, loss_and_errors(np.exp(best[-2]) * models @ weights + centre + best[-1])[0])
