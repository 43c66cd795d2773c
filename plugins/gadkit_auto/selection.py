"""Chooses the table's columns, by short trial runs on training rows wherever not all of them fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from gadkit import Graph
from gadkit.features import Choice, OwnValues, Pipeline, Signals, Statistics, scaler
from gadkit.graph import FeatureStore
from gadkit.parts import Scale
from gadkit.training import Schema
from gadkit_auto.effort import MOST_CELLS, Workload, feature_work
from gadkit_auto.rows import Rows, sample
from gadkit_auto.trees import Examples, Schedule, Trees, strongest, tree_work

_ALWAYS = ("degrees", "neighbour-statistics", "beta-bands", "neighbour-labels")
_WHERE_AFFORDED, _WITH_TYPES = ("neighbour-risk",), ("path-means", "path-labels")

_TRIAL = Schedule(learning_rate=0.15, rounds=40)
_TRIAL_ROWS = 8_000
_MOST_OWN_COLUMNS, _FEWEST_SIGNALS, _MOST_SIGNALS = 256, 2, 72
_KEPT_PER_ADDED_FAMILY = 8


def default_families(graph: Graph, work: Workload) -> tuple[str, ...]:
    return _ALWAYS + _WHERE_AFFORDED * work.predicts_risk + _WITH_TYPES * (graph.node_type is not None)


def select(
    graph: Graph, schema: Schema, choices: list[Choice], work: Workload, seed: int
) -> tuple[Pipeline, Tensor, float]:
    """The fitted pipeline, the graph's signals, and the work of the trials and of computing the chosen columns."""
    own, degrees = OwnValues.of(graph, schema), Choice.of("degrees")
    most_rows = _TRIAL_ROWS if FeatureStore(graph.x).is_sparse else min(_TRIAL_ROWS, MOST_CELLS // len(own.names))
    rows, everything = Rows.labelled(graph.labels, most_rows), range(len(own.names))
    # Degrees join the own values, so that the other families summarise them too.
    offered = [each for each in everything if degrees in choices or not own.is_degree(each)]
    choices = [choice for choice in choices if choice != degrees]
    values = own.matrix(graph, rows.nodes)
    gains = _trial(Examples(values, rows), offered, {each for each in offered if own.categories[each]})
    # A constant column goes last even among those that the trial did not use.
    gains[_constant(values)] = -1
    # What only unlabelled nodes have, such as merchants beside users, can still tell as a signal.
    examples, never = (
        sample(graph.num_nodes).to(graph.device),
        FeatureStore(graph.x).missing(rows.nodes) == len(rows.nodes),
    )
    unseen = [
        *never.nonzero()[:_MOST_OWN_COLUMNS, 0].tolist(),
        *filter(own.is_degree, np.flatnonzero(gains < 0).tolist()),
    ]
    varying = ~_constant(own.read(graph, examples, unseen).cpu().numpy())
    gains[np.array(unseen, int)[varying]] = np.median(gains.clip(0))
    gains[np.setdiff1d(everything, offered)] = -2
    own_columns = sorted(strongest(gains, min(_MOST_OWN_COLUMNS, len(offered))))

    room = int(np.clip(work.candidates // max(1, _statistics(graph, own, choices)), _FEWEST_SIGNALS, _MOST_SIGNALS))
    columns = sorted(strongest(gains, min(room, max(1, int((gains >= 0).sum())))))
    own = own.filling(graph, examples, own_columns)
    scale = scaler([own.categories[column] for column in columns], own.read(graph, examples, columns))
    signals = Signals(columns, scale, strongest(_signal_gains(gains[columns], scale), room if choices else 0))

    inputs = signals.of(graph, own)
    pipeline = Pipeline(own, own_columns, signals, choices, [], [], work.folds, seed).started(graph, inputs)
    pipeline = replace(pipeline, derived=pipeline.candidates(graph, inputs, rows.nodes))
    label_free = pipeline.derived[: pipeline.label_free_width - len(own_columns)]
    spent = tree_work("random", len(rows.nodes), min(len(offered), work.candidates), 0, _TRIAL.rounds)
    if work.kept is not None and len(label_free) > work.kept:
        table = replace(pipeline, derived=label_free).table(graph, rows.nodes, inputs).values
        gains = _trial(Examples(table, rows), list(range(table.shape[1])), pipeline.categorical)
        gains[: len(own_columns)] = -1
        spent += tree_work("random", len(table), table.shape[1], 0, _TRIAL.rounds)
        kept = [label_free[place - len(own_columns)] for place in best_columns(pipeline, gains, work.kept)]
        pipeline = replace(pipeline, derived=kept + pipeline.derived[len(label_free) :])
    return pipeline, inputs, spent + feature_work(graph, pipeline.label_free_width - len(own_columns))


def best_columns(pipeline: Pipeline, gains: np.ndarray, count: int) -> list[int]:
    """The `count` strongest, rising, and beside them the strongest few of each family that the user added."""
    best = set(strongest(gains, count))
    for columns in added_columns(pipeline):
        columns = [column for column in columns if column < len(gains)]
        best.update(columns[place] for place in strongest(gains[columns], _KEPT_PER_ADDED_FAMILY))
    return sorted(best)


def added_columns(pipeline: Pipeline) -> list[list[int]]:
    """For each family that is not among the defaults, its columns in the table."""
    defaults = _ALWAYS + _WHERE_AFFORDED + _WITH_TYPES
    added = [number for number, choice in enumerate(pipeline.choices) if choice.name not in defaults]
    columns = list(enumerate(pipeline.derived, len(pipeline.own_columns)))
    return [[at for at, column in columns if column.family == number] for number in added]


def _statistics(graph: Graph, own: OwnValues, choices: list[Choice]) -> int:
    """How many columns each signal gives rise to."""
    families = [choice.factory(**choice.settings) for choice in choices if issubclass(choice.factory, Statistics)]
    views = [view for view in own.views if view.of(graph).num_entries]
    return sum(len(each.suitable(view.of(graph))) for each in families for view in views if view.suits(each))


def _constant(values: Any) -> np.ndarray:
    return values.getnnz(0) == 0 if sp.issparse(values) else (values == values[0]).all(0) | np.isnan(values).all(0)


def _trial(examples: Examples, columns: list[int], categorical: set[int]) -> np.ndarray:
    return Trees.grow("random", _TRIAL, columns, categorical, examples).gains(examples.table.shape[1])


def _signal_gains(gains: np.ndarray, scale: Scale) -> np.ndarray:
    """A column's indicators come most frequent first, and the k-th is credited with 1 / k of its gain."""
    indicators = scale.indicator_columns.cpu().numpy()
    ranks = 1 + np.arange(len(indicators)) - np.searchsorted(indicators, indicators)
    return np.concatenate([gains[scale.numeric.cpu().numpy()], gains[indicators] / ranks])
