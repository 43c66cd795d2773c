"""Chooses the table's columns, by short trial runs on training rows wherever not all of them fit."""

from dataclasses import replace

import numpy as np
import torch

from gadkit import Graph
from gadkit.training import Schema
from gadkit_auto.effort import MOST_CELLS, MOST_OWN_COLUMNS, Effort
from gadkit_auto.neighbourhoods import Feature, statistics_for
from gadkit_auto.rows import Rows
from gadkit_auto.scaling import sample, scaler
from gadkit_auto.table import Layout, OwnValues
from gadkit_auto.trees import Examples, Schedule, Trees, strongest

_TRIAL = Schedule(learning_rate=0.15, rounds=40)
_TRIAL_ROWS = 8_000
_FEWEST_SIGNALS, _MOST_SIGNALS = 2, 72


def choose_layout(graph: Graph, schema: Schema, effort: Effort, with_labels: bool) -> Layout:
    own = OwnValues(schema)
    everything = list(range(len(own.names)))
    rows = Rows.labelled(graph.labels, min(_TRIAL_ROWS, MOST_CELLS // len(everything)))
    categorical = {column for column in everything if own.category_counts[column]}
    values = own.read(graph, everything, rows.nodes).cpu().numpy()
    gains = _trial(Examples(values, rows), categorical)
    # A constant column goes last even among those that the trial did not use.
    gains[(values == values[0]).all(0) | np.isnan(values).all(0)] = -1

    summaries = [(index, name) for index, view in enumerate(own.views) for name in statistics_for(view, graph)]
    room = int(np.clip(effort.candidates // max(1, len(summaries)), _FEWEST_SIGNALS, _MOST_SIGNALS))
    signal_columns = sorted(strongest(gains, min(room, max(1, int((gains >= 0).sum())))))
    examples = own.read(graph, signal_columns, sample(graph.num_nodes).to(graph.device))
    scale = scaler([own.category_counts[column] for column in signal_columns], examples)
    signals = strongest(_signal_gains(gains[signal_columns], scale.numeric, scale.indicator_columns), room)

    layout = Layout(
        schema,
        sorted(strongest(gains, MOST_OWN_COLUMNS)),
        signal_columns,
        scale,
        signals,
        [Feature(*summary, signal) for summary in summaries for signal in range(len(signals))],
        label_views=[],
        base_rate=base_rate_of(graph),
        folds=effort.folds,
    )
    if effort.kept is not None and len(layout.features) > effort.kept:
        gains = _trial(Examples(layout.build(graph, rows.nodes).values, rows), layout.categorical)
        kept = sorted(strongest(gains[len(layout.own_columns) :], effort.kept))
        layout = replace(layout, features=[layout.features[place] for place in kept])
    return replace(layout, label_views=sorted({view for view, _ in summaries}) if with_labels else [])


def base_rate_of(graph: Graph) -> float:
    return float(graph.labels[graph.labels >= 0].double().mean())


def _trial(examples: Examples, categorical: set[int]) -> np.ndarray:
    width = examples.table.shape[1]
    return Trees.grow("random", _TRIAL, list(range(width)), categorical, examples).gains(width)


def _signal_gains(gains: np.ndarray, numeric: torch.Tensor, indicator_columns: torch.Tensor) -> np.ndarray:
    """A column's indicators come most frequent first, and the k-th is credited with 1 / k of its gain."""
    indicators = indicator_columns.cpu().numpy()
    ranks = 1 + np.arange(len(indicators)) - np.searchsorted(indicators, indicators)
    return np.concatenate([gains[numeric.cpu().numpy()], gains[indicators] / ranks])
