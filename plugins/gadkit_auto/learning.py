"""Trains an ensemble. Validation labels choose the members' rounds and their blend, and reach no tree."""

from dataclasses import replace

import numpy as np
import torch

from gadkit import Graph
from gadkit.progress import progress_bar
from gadkit.training import Detector, Validation
from gadkit_auto.blending import Line, blend
from gadkit_auto.effort import MOST_CELLS, Effort
from gadkit_auto.ensemble import Ensemble, Member, network_for, network_odds
from gadkit_auto.rows import Rows
from gadkit_auto.screening import base_rate_of
from gadkit_auto.table import Layout, Table
from gadkit_auto.trees import Examples, Schedule, Trees, strongest

_FEWEST_BEST_COLUMNS, _MOST_BEST_COLUMNS, _ROWS_PER_BEST_COLUMN = 64, 192, 100
# The learning rate times the rounds, where validation cannot show that more help.
_TRAVEL = 8


def learn_ensemble(
    graph: Graph,
    validation: Validation | None,
    layout: Layout,
    effort: Effort,
    network: Detector | None,
    progress: bool,
) -> Ensemble:
    """`network` is a candidate, not yet trained."""
    limit = _row_limit(layout, effort)
    train = Rows.labelled(graph.labels, limit)
    checks = None if validation is None else Rows.drawn(validation.nodes, validation.labels, limit // 2)
    count = len(train.nodes)
    # A few rows are soon fitted perfectly, after which their loss only creeps down.
    useful = round(_TRAVEL / effort.learning_rate) + (count // 4 if checks else 0)
    schedule = Schedule(effort.learning_rate, min(effort.rounds, useful), effort.patience)

    with progress_bar("Training", len(layout.views) + len(effort.roles), progress) as step:
        table = layout.build(graph, torch.cat([train.nodes, checks.nodes]) if checks else train.nodes, count, step)
        coverage, held = float(table.coverage[:count].mean()), Table(table.values[count:], table.coverage[count:])
        examples = Examples(table.values[:count], train), Examples(held.values, checks) if checks else None
        members, gains = [], np.zeros(layout.blind_width)
        for role in effort.roles:
            if coverage or not role.reads_labels:
                columns = _columns(role.columns, layout, gains, count)
                columns += range(layout.blind_width, layout.width) if role.reads_labels else []
                trees = Trees.grow(role.style, schedule, columns, layout.categorical, *examples)
                members.append(Member(trees, role.style, role.reads_labels))
                if role.columns == "all" and not role.reads_labels:
                    gains += trees.gains(len(gains))
            step(f"{role.style} trees")

    ensemble = Ensemble(layout, members, effort.learning_rate, coverage, Line(), Line())
    if checks is None:
        return _equally_weighted(ensemble)
    if network is not None:
        network.rounds_ = network.learn(graph, validation, None)
    return _weighted_on(replace(ensemble, network=network), graph, held, checks)


def relearn_ensemble(ensemble: Ensemble, graph: Graph, effort: Effort, owner: Detector) -> Ensemble:
    """The same columns, members, rounds and weights, trained on this graph's labels."""
    layout = replace(ensemble.layout, base_rate=base_rate_of(graph))
    train, members = Rows.labelled(graph.labels, _row_limit(layout, effort)), []
    with progress_bar("Training", len(layout.views) + len(ensemble.members), owner.progress) as step:
        table = layout.build(graph, train.nodes, len(train.nodes), step)
        coverage, examples = float(table.coverage.mean()), Examples(table.values, train)
        for member in ensemble.members:
            if coverage or not member.reads_labels:
                schedule = Schedule(ensemble.learning_rate, member.trees.rounds)
                trees = Trees.grow(member.style, schedule, member.trees.columns, layout.categorical, examples)
                members.append(replace(member, trees=trees))
            step(f"{member.style} trees")
    network = None
    if (earlier := ensemble.network) is not None:
        network = network_for(owner, earlier.name, earlier.all_settings())
        network.rounds_ = network.learn(graph, None, earlier.rounds_)
    return replace(ensemble, layout=layout, members=members, coverage=coverage, network=network)


def _row_limit(layout: Layout, effort: Effort) -> int:
    """Half as many validation rows share the table."""
    return min(effort.rows, MOST_CELLS // layout.width * 2 // 3)


def _columns(choice: str, layout: Layout, gains: np.ndarray, rows: int) -> list[int]:
    if choice == "best":
        count = min(max(rows // _ROWS_PER_BEST_COLUMN, _FEWEST_BEST_COLUMNS), _MOST_BEST_COLUMNS)
        return sorted(strongest(gains, count))
    return list(range(len(layout.own_columns) if choice == "own" else layout.blind_width))


def _equally_weighted(ensemble: Ensemble) -> Ensemble:
    informed = sum(member.reads_labels for member in ensemble.members)
    shares = {True: 1 / (informed + 1), False: 1 / (len(ensemble.members) - informed)}
    return _with_weights(ensemble, [shares[member.reads_labels] for member in ensemble.members])


def _weighted_on(ensemble: Ensemble, graph: Graph, table: Table, rows: Rows) -> Ensemble:
    """First the blind blend, which must stand alone on a graph without labels; then that beside informed members."""
    blind, informed = (
        [member.trees.log_odds(table.values) for member in ensemble.members if member.reads_labels == reads]
        for reads in (False, True)
    )
    first, num_trees = blend(blind, rows), len(blind)
    if ensemble.network is not None:
        candidates = [*blind, network_odds(ensemble.network, graph, rows.nodes, ensemble.layout.base_rate)]
        joint = blend(candidates, rows)
        if joint.loss < first.loss and joint.weights[-1]:
            first, blind, ensemble = joint, candidates, replace(ensemble, network_weight=float(joint.weights[-1]))
        else:
            ensemble = replace(ensemble, network=None)
    weights, base = first.weights[:num_trees].tolist(), first.line(first.weights @ blind)
    if informed:
        second = blend([base, *informed], rows, ensemble.trust(table))
        weights, ensemble = weights + second.weights[1:].tolist(), replace(ensemble, informed_line=second.line)
    return _with_weights(replace(ensemble, blind_line=first.line), weights)


def _with_weights(ensemble: Ensemble, weights: list[float]) -> Ensemble:
    members = [replace(each, weight=weight) for each, weight in zip(ensemble.members, weights, strict=True) if weight]
    if any(member.reads_labels for member in members):
        return replace(ensemble, members=members)
    return replace(ensemble, members=members, layout=replace(ensemble.layout, label_views=[]))
