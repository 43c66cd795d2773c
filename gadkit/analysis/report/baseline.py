"""What the same labels achieve without the graph: boosted trees on each node's own features."""

from itertools import islice

import numpy as np
import torch
from torch import Tensor

from gadkit.graph import Graph, Split
from gadkit.graph.mapped import spans, take
from gadkit.training.decision import budget_threshold
from gadkit.training.metrics import Ranking, evaluate, has_both_classes

_ROWS_PER_CLASS, _COLUMNS, _ROUNDS, _VALIDATE_EVERY = 15_000, 128, 80, 10
_BINS = 63


def baseline(graph: Graph, split: Split, nodes: Tensor, seed: int) -> tuple[Tensor, dict[str, float] | None] | None:
    """The scores and metrics of the labelled `nodes`; None if the training labels or features teach nothing.

    Validation labels choose the number of trees and the threshold, as they do for a detector.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    x, labels, own = graph.x.cpu(), graph.labels.cpu(), _own_columns(graph)
    if not len(own) or not has_both_classes(labels[split.train]):
        return None
    train = _sample(split.train, labels, seed)
    columns = own[_telling_columns(_cells(x, train, own), labels[train])]
    if not len(columns):
        return None

    def table(rows: Tensor) -> np.ndarray:
        return _cells(x, rows, columns).numpy()

    names = graph.feature_names
    few_categories = [names is not None and 0 < len(graph.categories.get(names[c], ())) <= _BINS for c in columns]
    trees = HistGradientBoostingClassifier(
        max_iter=_ROUNDS,
        max_leaf_nodes=15,
        min_samples_leaf=min(20, max(1, len(train) // 20)),
        l2_regularization=1.0,
        max_bins=_BINS,
        categorical_features=few_categories,
        early_stopping=False,
        random_state=seed,
    ).fit(table(train), labels[train].numpy())

    def stages(rows: Tensor, first: int, last: int = _ROUNDS) -> Tensor:
        """(stages, rows) after `first` trees, and after every so many more up to `last`."""
        staged = (trees.staged_decision_function(table(rows[run])) for run in spans(len(rows), 4 * len(columns)))
        return torch.from_numpy(np.hstack([list(islice(each, first - 1, last, _VALIDATE_EVERY)) for each in staged]))

    val = split.val[labels[split.val] >= 0]
    if has_both_classes(labels[val]):
        rankings = [Ranking(scores, labels[val]) for scores in stages(val, _VALIDATE_EVERY)]
        best = int(np.argmax([ranking.auprc() for ranking in rankings]))
        rounds = (best + 1) * _VALIDATE_EVERY
        scores, threshold = stages(nodes, rounds, rounds)[0], rankings[best].best_threshold()
    else:
        scores, known = stages(nodes, _ROUNDS)[0], labels[split.train]
        threshold = budget_threshold(scores, max(1, round(float(known[known >= 0].double().mean()) * len(nodes))))
    return scores, evaluate(scores, labels[nodes], threshold)


def _cells(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return torch.cat([take(x, rows[run])[:, columns] for run in spans(len(rows), x[0].nbytes)])


def _own_columns(graph: Graph) -> Tensor:
    """Of tables, only the node table's columns: they come first, before the degrees and summaries of edges."""
    return torch.arange(len(graph.origin["kinds"]) if "kinds" in graph.origin else graph.num_features)


def _sample(nodes: Tensor, labels: Tensor, seed: int) -> Tensor:
    shuffled = nodes[torch.randperm(len(nodes), generator=torch.Generator().manual_seed(seed))]
    return torch.cat([shuffled[labels[shuffled] == label][:_ROWS_PER_CLASS] for label in (0, 1)])


def _telling_columns(x: Tensor, labels: Tensor) -> Tensor:
    """Of the columns that vary, those whose class means lie furthest apart."""
    centred = (x - x.nanmean(0)).nan_to_num(0, 0, 0)
    varying = ((centred != 0).any(0) | (x.isnan().any(0) & ~x.isnan().all(0))).nonzero()[:, 0]
    gaps = (centred[labels == 1].mean(0).abs() / centred.std(0)).nan_to_num(0)
    return varying[gaps[varying].argsort(descending=True, stable=True)[:_COLUMNS]].sort().values
