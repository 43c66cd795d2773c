"""The nodes that an analyst should look at first, and the reasons to show for each."""

import torch
from torch import Tensor

from gadkit.explain import Cause, Explanation
from gadkit.graph import Graph, Split

_REASONS = 6
# A cause below this share of the strongest is not worth a reader's time.
_NEGLIGIBLE = 0.02


def known_labels(graph: Graph, split: Split | None) -> Tensor:
    """(N,) on the CPU: the training and validation labels, and -1 for all other nodes."""
    known = torch.full((graph.num_nodes,), -1)
    if split is not None:
        nodes = torch.cat([split.train, split.val])
        known[nodes] = graph.labels.cpu()[nodes]
    return known


def top_suspects(graph: Graph, scores: Tensor, count: int = 10, among: Tensor | None = None) -> Tensor:
    """The nodes to look at first, leaving out every node that is labelled an anomaly.

    Args:
        graph: the one that was scored.
        scores: (N,), higher for the more anomalous.
        count: the most to give.
        among: an (N,) mask of the nodes that may be listed, if not all.

    Returns:
        Up to `count` rows on the CPU, from the highest score down.
    """
    candidates = ((graph.labels.cpu() != 1) & (True if among is None else among.cpu())).nonzero()[:, 0]
    return candidates[scores.cpu()[candidates].argsort(descending=True, stable=True)[:count]]


def main_reasons(explanation: Explanation) -> list[Cause]:
    """The causes that raise the score most, among them the best of each kind, then the one that lowers it most."""
    floor = _NEGLIGIBLE * max((abs(cause.effect) for cause in explanation.causes), default=0)
    lowering = [cause for cause in explanation.causes[-1:] if cause.effect < -floor]
    raising = [cause for cause in explanation.causes if cause.effect > floor]
    best_of_kind = {cause.kind: cause for cause in reversed(raising)}.values()
    chosen = sorted(raising, key=lambda cause: cause not in best_of_kind)[: _REASONS - len(lowering)]
    return [cause for cause in raising if cause in chosen] + lowering
