"""The labelled nodes that the trees learn from."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


def sample(count: int, limit: int = 20_000) -> Tensor:
    """At most `limit` of `count` rows, in order."""
    return torch.randperm(count)[:limit].sort().values


class Rows(NamedTuple):
    nodes: Tensor
    labels: np.ndarray
    # How many nodes each row stands for.
    weights: np.ndarray

    @property
    def entropy(self) -> float:
        """The total loss of predicting the base rate."""
        totals = np.bincount(self.labels, self.weights)
        return float(-totals @ np.log(totals / totals.sum()))

    @classmethod
    def drawn(cls, nodes: Tensor, labels: Tensor, limit: int) -> "Rows":
        """At most `limit` rows. The rarer class may take half of them, so few anomalies are never thinned out."""
        rare, common = sorted(((labels.cpu() == label).nonzero()[:, 0] for label in (0, 1)), key=len)
        weights = torch.zeros(len(nodes))
        for members in (rare, common):
            room = limit // 2 if members is rare else limit - int(weights.count_nonzero())
            chosen = members[sample(len(members), room)]
            weights[chosen] = len(members) / len(chosen)
        kept = weights.nonzero()[:, 0]
        return cls(nodes[kept], labels[kept].cpu().numpy(), weights[kept].numpy())

    @classmethod
    def labelled(cls, labels: Tensor, limit: int) -> "Rows":
        nodes = (labels >= 0).nonzero()[:, 0]
        return cls.drawn(nodes, labels[nodes], limit)
