"""Trains an ensemble. Validation labels choose the members' rounds and their blend, and reach no tree."""

from dataclasses import replace
from itertools import compress

import numpy as np
import torch

from gadkit import Graph
from gadkit.features import Choice, FeatureRows, OwnValues, Pipeline
from gadkit.progress import progress_bar
from gadkit.training import Method, Validation
from gadkit_auto.blending import blend
from gadkit_auto.effort import MOST_CELLS, NETWORK, Role, Workload, epoch_work
from gadkit_auto.ensemble import Ensemble, Member
from gadkit_auto.risk import NeighbourRisk
from gadkit_auto.rows import Rows, sample
from gadkit_auto.selection import best_columns, select
from gadkit_auto.trees import Examples, Schedule, Trees, tree_work

_FEWEST_BEST_COLUMNS, _MOST_BEST_COLUMNS, _ROWS_PER_BEST_COLUMN = 64, 192, 100
# The learning rate times the rounds, where validation cannot show that more help.
_TRAVEL = 8
_TYPICAL_ROWS = 4096
# Validation shows a gain if the last two boosters brought the blend's loss below this share of what it was.
_GAIN = 0.999


def learn_ensemble(
    owner: Method, graph: Graph, validation: Validation | None, choices: list[Choice], work: Workload
) -> Ensemble:
    pipeline, signals, spent = select(graph, owner.schema_, choices, work, owner.seed)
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
        # Validation log-odds: the boosters' in their order, and the network's if there is one.
        odds: list[np.ndarray] = []
        by_network: list[np.ndarray] = []
        gains, losses, rounds = np.zeros(pipeline.label_free_width), [np.inf, np.inf], schedule.rounds
        for role in work.roles:
            step(role.style if role is NETWORK else f"{role.style} trees")
            if role is NETWORK:
                if checks and (epochs := work.epochs(graph, spent, losses[-1] / checks.entropy)):
                    network = owner.member("residual-gnn", epochs=epochs, progress=False)
                    network.rounds_ = network.learn(graph, validation, None)
                    ensemble = replace(ensemble, network=network)
                    by_network.append(ensemble.network_odds(graph, checks.nodes))
                    spent += epoch_work(graph) * min(epochs, network.rounds_ + network.settings.patience)
                continue
            columns = _columns(role, pipeline, gains, count)
            size, gaining = (role.style, count, len(columns), graph.num_nodes), losses[-1] < _GAIN * losses[-3:][0]
            if role.reads_labels and not ensemble.coverage:
                continue
            if role.optional and not work.affords(spent, tree_work(*size, rounds), gaining):
                continue
            trees = Trees.grow(role.style, schedule, columns, pipeline.categorical, *examples)
            ensemble.members.append(Member(trees, role.style, role.reads_labels))
            rounds = min(schedule.rounds, trees.rounds + schedule.patience)
            spent += tree_work(*size, rounds)
            if role.columns == "all" and not role.reads_labels:
                gains += trees.gains(len(gains))
            if checks:
                odds.append(trees.log_odds(held.values))
                losses.append(blend(odds + by_network, checks).loss)
    return _equally_weighted(ensemble) if checks is None else _weighted_on(ensemble, odds, by_network, held, checks)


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
        network = owner.member(earlier.network.name, **earlier.network.all_settings(), progress=False)
        network.rounds_ = network.learn(graph, None, earlier.network.rounds_)
    return replace(ensemble, scalings=earlier.scalings, network=network, network_weights=earlier.network_weights)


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


def _columns(role: Role, pipeline: Pipeline, gains: np.ndarray, rows: int) -> list[int]:
    columns = list(range(pipeline.label_free_width if role.columns == "all" else len(pipeline.own_columns)))
    if role.columns == "own and risk":
        derived = enumerate(pipeline.derived, len(columns))
        columns += [at for at, column in derived if isinstance(pipeline.families[column.family], NeighbourRisk)]
    if role.columns == "best":
        count = min(max(rows // _ROWS_PER_BEST_COLUMN, _FEWEST_BEST_COLUMNS), _MOST_BEST_COLUMNS)
        columns = best_columns(pipeline, gains, count)
    return columns + list(range(pipeline.label_free_width, pipeline.width)) * role.reads_labels


def _equally_weighted(ensemble: Ensemble) -> Ensemble:
    with_labels = sum(member.reads_labels for member in ensemble.members)
    shares = {True: 1 / (with_labels + 1), False: 1 / (len(ensemble.members) - with_labels)}
    return _with_weights(ensemble, [shares[member.reads_labels] for member in ensemble.members])


def _weighted_on(
    ensemble: Ensemble, odds: list[np.ndarray], by_network: list[np.ndarray], table: FeatureRows, rows: Rows
) -> Ensemble:
    """First the blend that must stand alone on a graph without labels; then that beside members with label features."""
    reads = np.array([member.reads_labels for member in ensemble.members])
    weights, without, with_labels = np.zeros(len(reads)), list(compress(odds, ~reads)), list(compress(odds, reads))
    first, alone = blend(without + by_network, rows), blend(without, rows)
    if alone.loss <= first.loss or not first.weights[-1]:
        first, by_network, ensemble = alone, [], replace(ensemble, network=None)
    weights[~reads], second, shares = first.weights[: len(without)], first, [first.weights[len(without) :].sum(), 0]
    if with_labels:
        base = first.scaling(first.weights @ (without + by_network))
        second = blend([base, *with_labels, *by_network], rows, ensemble.trust(table))
        weights[reads], shares[1] = second.weights[1:][: len(with_labels)], second.weights[1 + len(with_labels) :].sum()
    ensemble = replace(ensemble, scalings=(first.scaling, second.scaling), network_weights=(*map(float, shares),))
    return _with_weights(ensemble, weights.tolist())


def _with_weights(ensemble: Ensemble, weights: list[float]) -> Ensemble:
    members = [replace(each, weight=weight) for each, weight in zip(ensemble.members, weights, strict=True) if weight]
    ensemble = replace(ensemble, members=members)
    return ensemble if ensemble.reads_labels else replace(ensemble, pipeline=ensemble.pipeline.without_labels())
