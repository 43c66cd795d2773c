"""What the same labels achieve without the graph: `auto`'s trees on each node's own features."""

from importlib.util import find_spec

import torch
from torch import Tensor

from gadkit.graph import FeatureStore, Graph, Split
from gadkit.training import detector
from gadkit.training.metrics import evaluate, has_both_classes

_ROWS_PER_CLASS, _ROUNDS = 15_000, 100


def baseline(graph: Graph, split: Split, nodes: Tensor, seed: int) -> tuple[Tensor, dict[str, float] | None] | None:
    """The scores and metrics of the labelled `nodes`; None if the labels or features teach nothing.

    Validation labels choose the number of trees and the threshold, as they do for a detector. Networks and their
    reports run without LightGBM, and then have no baseline.
    """
    graph, labels = graph.with_relations({}).to("cpu"), graph.labels.cpu()
    # Of tables, only the node table's columns: they come first, before the degrees and summaries of edges.
    own = len(graph.spec.columns) if graph.spec else graph.num_features
    if not own or not has_both_classes(labels[split.train]) or find_spec("lightgbm") is None:
        return None
    if own < graph.num_features:
        names = list(graph.feature_names or ())[:own]
        categories = {name: values for name, values in graph.categories.items() if name in names}
        graph = graph.with_converted_features(lambda part: FeatureStore(part.x).columns(range(own)), names, categories)
    shuffled = split.train[torch.randperm(len(split.train), generator=torch.Generator().manual_seed(seed))]
    train = torch.cat([shuffled[labels[shuffled] == label][:_ROWS_PER_CLASS] for label in (0, 1)])
    split = Split(train, split.val if has_both_classes(labels[split.val]) else [], split.test)
    model = detector("auto", features=[], effort="quick", rounds=_ROUNDS, seed=seed, progress=False).fit(graph, split)
    scores = model.score_prepared(model.prepare(graph), nodes.cpu())
    return None if (scores == scores[0]).all() else (scores, evaluate(scores, labels[nodes], model.threshold_))
