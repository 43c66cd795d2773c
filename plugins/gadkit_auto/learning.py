"""Trains an ensemble. Validation labels choose the members' rounds and their blend, and reach no tree."""

from dataclasses import replace

import numpy as np
import torch

from gadkit import Graph
from gadkit.features import Choice, FeatureRows, OwnValues, Pipeline
from gadkit.progress import progress_bar
from gadkit.training import Method, Validation
from gadkit_auto.blending import blend
from gadkit_auto.effort import MOST_CELLS, Workload
from gadkit_auto.ensemble import Ensemble, Member
from gadkit_auto.rows import Rows, sample
from gadkit_auto.selection import best_columns, select
from gadkit_auto.trees import Examples, Schedule, Trees

_FEWEST_BEST_COLUMNS, _MOST_BEST_COLUMNS, _ROWS_PER_BEST_COLUMN = 64, 192, 100
# The learning rate times the rounds, where validation cannot show that more help.
_TRAVEL = 8
_TYPICAL_ROWS = 4096


def learn_ensemble(
    owner: Method,
    graph: Graph,
    validation: Validation | None,
    choices: list[Choice],
    work: Workload,
    network: Method | None,
) -> Ensemble:
    """`network` is a candidate, not yet trained."""
    pipeline, signals = select(graph, owner.schema_, choices, work, owner.seed)
    limit = _row_limit(pipeline, work)
    train = Rows.labelled(graph.labels, limit)
    checks = None if validation is None else Rows.drawn(validation.nodes, validation.labels, limit // 2)
    count = len(train.nodes)
    # A few rows are soon fitted perfectly, after which their loss only creeps down.
    useful = round(_TRAVEL / work.learning_rate) + (count // 4 if checks else 0)
    schedule = Schedule(work.learning_rate, min(work.rounds, useful), work.patience)

    with progress_bar("Training", len(pipeline.own.views) + len(work.roles), owner.progress) as step:
        table = pipeline.table(graph, torch.cat([train.nodes, checks.nodes]) if checks else train.nodes, signals, step)
        del signals
        ensemble = _begun(pipeline, table, train, work.learning_rate)
        held = FeatureRows(table.values[count:], table.coverage[count:])
        examples = Examples(table.values[:count], train), Examples(held.values, checks) if checks else None
        gains = np.zeros(pipeline.label_free_width)
        for role in work.roles:
            if ensemble.coverage or not role.reads_labels:
                columns = _columns(role.columns, pipeline, gains, count)
                columns += range(pipeline.label_free_width, pipeline.width) if role.reads_labels else []
                trees = Trees.grow(role.style, schedule, columns, pipeline.categorical, *examples)
                ensemble.members.append(Member(trees, role.style, role.reads_labels))
                if role.columns == "all" and not role.reads_labels:
                    gains += trees.gains(len(gains))
            step(f"{role.style} trees")

    if checks is None:
        return _equally_weighted(ensemble)
    if network is not None:
        network.rounds_ = network.learn(graph, validation, None)
    return _weighted_on(replace(ensemble, network=network), graph, held, checks)


def relearn_ensemble(owner: Method, graph: Graph, earlier: Ensemble, work: Workload) -> Ensemble:
    """The same columns, members, rounds and weights, trained on this graph's labels."""
    pipeline, own = earlier.pipeline, OwnValues.of(graph, owner.schema_)
    own = own.filling(graph, sample(graph.num_nodes).to(graph.device), pipeline.own_columns)
    signals = pipeline.signals.of(graph, own)
    pipeline = replace(pipeline, own=own).started(graph, signals)
    train = Rows.labelled(graph.labels, _row_limit(pipeline, work))
    with progress_bar("Training", len(own.views) + len(earlier.members), owner.progress) as step:
        table = pipeline.table(graph, train.nodes, signals, step)
        del signals
        ensemble = _begun(pipeline, table, train, earlier.learning_rate)
        for member in earlier.members:
            if ensemble.coverage or not member.reads_labels:
                schedule, examples = Schedule(earlier.learning_rate, member.trees.rounds), Examples(table.values, train)
                trees = Trees.grow(member.style, schedule, member.trees.columns, pipeline.categorical, examples)
                ensemble.members.append(replace(member, trees=trees))
            step(f"{member.style} trees")
    network = None
    if earlier.network is not None:
        network = owner.member(earlier.network.name, **earlier.network.all_settings())
        network.rounds_ = network.learn(graph, None, earlier.network.rounds_)
    return replace(ensemble, scalings=earlier.scalings, network=network, network_weight=earlier.network_weight)


def _begun(pipeline: Pipeline, table: FeatureRows, train: Rows, learning_rate: float) -> Ensemble:
    """An ensemble without members, which knows the table's first rows: those of `train`."""
    pipeline = pipeline.filling(table.values[: len(train.nodes)])
    pipeline.fill(table.values)
    normal = np.flatnonzero(train.labels == 0)
    typical = torch.from_numpy(table.values[normal[:: 1 + len(normal) // _TYPICAL_ROWS]]).nanmedian(0).values
    return Ensemble(pipeline, [], learning_rate, float(table.coverage[: len(train.nodes)].mean()), typical=typical)


def _row_limit(pipeline: Pipeline, work: Workload) -> int:
    """Half as many validation rows share the table."""
    return min(work.rows, MOST_CELLS // pipeline.width * 2 // 3)


def _columns(choice: str, pipeline: Pipeline, gains: np.ndarray, rows: int) -> list[int]:
    if choice == "best":
        count = min(max(rows // _ROWS_PER_BEST_COLUMN, _FEWEST_BEST_COLUMNS), _MOST_BEST_COLUMNS)
        return best_columns(pipeline, gains, count)
    return list(range(len(pipeline.own_columns) if choice == "own" else pipeline.label_free_width))


def _equally_weighted(ensemble: Ensemble) -> Ensemble:
    with_labels = sum(member.reads_labels for member in ensemble.members)
    shares = {True: 1 / (with_labels + 1), False: 1 / (len(ensemble.members) - with_labels)}
    return _with_weights(ensemble, [shares[member.reads_labels] for member in ensemble.members])


def _weighted_on(ensemble: Ensemble, graph: Graph, table: FeatureRows, rows: Rows) -> Ensemble:
    """First the blend that must stand alone on a graph without labels; then that beside members with label features."""
    without, with_labels = (
        [member.trees.log_odds(table.values) for member in ensemble.members if member.reads_labels == reads]
        for reads in (False, True)
    )
    first, num_trees = blend(without, rows), len(without)
    if ensemble.network is not None:
        candidates = [*without, ensemble.network_odds(graph, rows.nodes)]
        joint = blend(candidates, rows)
        if joint.loss < first.loss and joint.weights[-1]:
            first, without, ensemble = joint, candidates, replace(ensemble, network_weight=float(joint.weights[-1]))
        else:
            ensemble = replace(ensemble, network=None)
    weights, base, second = first.weights[:num_trees].tolist(), first.scaling(first.weights @ without), first
    if with_labels:
        second = blend([base, *with_labels], rows, ensemble.trust(table))
        weights += second.weights[1:].tolist()
    return _with_weights(replace(ensemble, scalings=(first.scaling, second.scaling)), weights)


def _with_weights(ensemble: Ensemble, weights: list[float]) -> Ensemble:
    members = [replace(each, weight=weight) for each, weight in zip(ensemble.members, weights, strict=True) if weight]
    ensemble = replace(ensemble, members=members)
    return ensemble if ensemble.reads_labels else replace(ensemble, pipeline=ensemble.pipeline.without_labels())
