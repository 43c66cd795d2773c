"""The ways in which the literature splits labelled nodes."""

from collections.abc import Callable

import numpy as np

from gadkit.errors import InputError, unknown_name
from gadkit.graph import Graph, Split

_FEW_LABELS = {0: 80, 1: 20}


def _papers(train: float) -> Callable[[Graph, int], Split]:
    """The rest is shared 33:67 between validation and test."""
    return lambda graph, trial: Split.stratified(graph.labels, train, 0.33 * (1 - train), trial)


def _stored(graph: Graph, trial: int) -> Split:
    if not graph.splits:
        raise InputError("This data has no splits of its own; choose another protocol.")
    return graph.splits[trial % len(graph.splits)]


def _stratified(graph: Graph, trial: int) -> Split:
    return Split.stratified(graph.labels, seed=trial)


def _default(graph: Graph, trial: int) -> Split:
    return (_stored if graph.splits else _stratified)(graph, trial)


def _unstratified(graph: Graph, trial: int) -> Split:
    nodes = np.random.default_rng(trial).permutation(np.flatnonzero(graph.labels.cpu().numpy() >= 0))
    return Split(*np.split(nodes, [round(0.4 * len(nodes)), round(0.5 * len(nodes))]))


def _few_labels(graph: Graph, trial: int) -> Split:
    random, labels, shares = np.random.default_rng(trial), graph.labels.cpu().numpy(), []
    for label, count in _FEW_LABELS.items():
        nodes = random.permutation(np.flatnonzero(labels == label))
        if len(nodes) <= 2 * count:
            raise InputError(f"gadbench-semi needs more than {2 * count} nodes with label {label}, got {len(nodes)}.")
        shares.append(np.split(nodes, [count, 2 * count]))
    return Split(*map(np.concatenate, zip(*shares, strict=True)))


PROTOCOLS: dict[str, Callable[[Graph, int], Split]] = {
    "default": _default,
    "stratified": _stratified,
    "papers-40": _papers(0.4),
    "papers-1": _papers(0.01),
    "gaga": _unstratified,
    "care-gnn": lambda graph, trial: Split.stratified(graph.labels, 0.4, 0, trial),
    # GADBench's shares differ by data set, and its files carry them.
    "gadbench": _default,
    "gadbench-semi": _few_labels,
    "file": _stored,
}


def split_by(protocol: str, graph: Graph, trial: int) -> Split:
    if protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    return PROTOCOLS[protocol](graph, trial)
