"""Refuses a recipe that cannot work: first by what its parts declare, then by running them on a tiny graph."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from gadkit.errors import GadkitError, InputError, unknown_name
from gadkit.features.schema import Schema
from gadkit.graph import Graph, Relation
from gadkit.hooks import BatchSampler, Loss, Part, Sampler, State
from gadkit.scaling.reach import measured_hops
from gadkit.training.recipe import Recipe

_NODES = 8


def gives_score(loss: type[Part]) -> bool:
    return issubclass(loss, Loss) and loss.score is not Loss.score


def check_declarations(recipe: Recipe, parts: Mapping[str, Part], order: Sequence[str]) -> None:
    for slot in [*order, *recipe.weights, "loss"]:
        if slot not in parts:
            raise unknown_name("slot of the recipe:", slot, parts)
    for slot in parts:
        if problem := _misplaced(slot, parts, order):
            raise InputError(f"{recipe.describe(slot)} {problem}")
    available = {"x", "h", "labels"}
    for slot in order:
        if missing := sorted(set(parts[slot].reads) - available):
            raise InputError(f"{recipe.describe(slot)} reads {missing[0]!r}, which no earlier part writes.")
        available.update(parts[slot].writes)


def _misplaced(slot: str, parts: Mapping[str, Part], order: Sequence[str]) -> str | None:
    part = parts[slot]
    if "_modules" not in vars(part):
        return "must call super().__init__() in its constructor."
    if isinstance(part.reads, str) or isinstance(part.writes, str):
        return 'must give `reads` and `writes` as tuples, such as ("h",).'
    if slot == "loss" and not gives_score(type(part)):
        return "gives no anomaly score; add it to extra_losses instead."
    if (slot == "batches") != isinstance(part, BatchSampler):
        return (
            "cuts no mini-batches." if slot == "batches" else "cuts mini-batches, so it belongs in the slot 'batches'."
        )
    if slot == "batches":
        whole = [f"{name!r}" for name in order if math.isinf(parts[name].safe_hops)]
        return f"cannot serve this detector, whose {whole[0]} reads the whole graph." if whole else None
    if slot != "sampler" and slot not in order:
        return "is missing from the recipe's order, so it would never run."
    if isinstance(part, Sampler) and part.chooses != "neighbours":
        if part.chooses != "targets":
            return (
                f"sets chooses = {part.chooses!r}. Remove that line; the methods that it defines say what it chooses."
            )
        if type(part).run is not Sampler.run:
            return "defines both `batches` and `run`, but a sampler chooses either targets or neighbours. Split it."
        if slot in order:
            return "chooses targets, so it belongs in the slot 'sampler'."
    return None


class _WatchedState(State):
    labels_were_read = False

    @property
    def num_nodes(self) -> int:
        return _NODES

    def __getattribute__(self, name: str) -> Any:
        if name == "labels":
            self.labels_were_read = True
        return super().__getattribute__(name)


class _WatchedRelation(Relation):
    sides_were_read = False

    def __getattribute__(self, name: str) -> Any:
        if name in ("directed", "incoming", "outgoing"):
            self.sides_were_read = True
        return super().__getattribute__(name)


def dry_run(
    recipe: Recipe, parts: Mapping[str, Part], order: Sequence[str], schema: Schema, seed: int
) -> tuple[int, bool]:
    """Has each part make its parameters and score once.

    Returns how many leading parts are fixed, and whether any part asks for a relation's direction.
    """
    ring = torch.stack([torch.arange(_NODES), torch.arange(_NODES).roll(1)])
    sample = Graph(torch.ones(_NODES, schema.num_features), dict.fromkeys(schema.relations, ring))
    watched = {name: _WatchedRelation(relation.structure) for name, relation in sample.relations.items()}
    sample = sample.with_relations(watched)
    state, num_fixed = _WatchedState.of(sample, schema.category_counts, seed), 0
    parts["sampler"].build(state)
    built_for: dict[str, int] = {}
    for at, slot in enumerate(order):
        part, width = parts[slot], _width(state)
        try:
            with torch.no_grad():
                if slot not in built_for:
                    built_for[slot] = width
                    part.build(state)
                    part.measured_hops = measured_hops(part, state)
                fixed = num_fixed == at and part.fixed and not _varies(part, state)
                state.labels_were_read = False
                part.eval().run(state)
                _check_outputs(part, state, scores=slot == "loss")
        except Exception as error:
            problem = "does not fit the parts before it, or is faulty."
            if built_for[slot] != width:
                problem = (
                    f"was built for one width, but this detector runs it at two widths, {built_for[slot]} and {width}. "
                    "Set layers=1, or use a detector that runs it at one width, such as bwgnn."
                )
            cause = error if isinstance(error, GadkitError) else f"{type(error).__name__}: {error}"
            raise InputError(f"{recipe.describe(slot)} {problem} {cause}") from error
        if fixed:
            num_fixed, state.base_relations = at + 1, state.relations
    # A part may have turned out to read the whole graph.
    check_declarations(recipe, parts, order)
    return num_fixed, any(relation.sides_were_read for relation in watched.values())


def _width(state: State) -> int:
    return state["h"].shape[1:].numel()


def _varies(part: Part, state: State) -> bool:
    """Dropout, for one, must run in every step, though it has no parameters."""
    before, results = torch.get_rng_state(), []
    for training in (True, False):
        results.append(trial := state.for_targets(state.targets))
        part.train(training).run(trial)
    pairs = ([each[name] for each in results] for name in part.writes if name in trial)
    differs = any(isinstance(one, Tensor) and not one.isclose(other, equal_nan=True).all() for one, other in pairs)
    return differs or not torch.equal(before, torch.get_rng_state())


def _check_outputs(part: Part, state: _WatchedState, scores: bool) -> None:
    if state.labels_were_read and "labels" not in part.reads:
        raise InputError('It reads state.labels in scoring, so it must list "labels" in `reads`.')
    for name in part.writes:
        if name in state and state[name] is None:
            raise InputError(f"It wrote None to {name!r}; is a `return` missing?")
    if scores and isinstance(part, Loss) and (shape := tuple(part.score(state).shape)) != (_NODES,):
        raise InputError(f"Its score must be one number per target, but has shape {shape} for {_NODES} targets.")
