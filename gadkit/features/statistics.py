"""Families that summarise each input column over a node's neighbours."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from gadkit import ops
from gadkit.features.family import Family
from gadkit.graph import FeatureStore, Relation
from gadkit.hooks import Filter, State

_COLUMNS_AT_ONCE, _STORED_COLUMNS_AT_ONCE = 16, 8


class Statistics(Family, Filter):
    """K statistics of each input column on its own: (N, F) to (N, K, F). Only those that are wanted are computed."""

    # Each statistic's column names, with the places {signal} and {relation}. Model files rely on the order.
    titles: ClassVar[Mapping[str, str]]

    def compute(self, relation: Relation, h: Tensor, wanted: Collection[str]) -> Iterator[tuple[str, Tensor]]:
        """At least the `wanted` statistics by name, each (N, F), in the order of `titles`."""
        raise NotImplementedError

    def suitable(self, relation: Relation) -> Collection[str]:
        """The statistics that are worth computing over this relation."""
        return self.titles

    def forward(self, relation: Relation, h: Tensor) -> Tensor:
        return torch.stack([values for _, values in self.compute(relation, h, self.titles)], 1)

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        return [title.format(signal=signal, relation=relation) for title in self.titles.values() for signal in inputs]

    def candidates(self, state: State) -> list[int]:
        (relation,), inputs = state.relations.values(), state["h"].shape[1]
        names, suitable = list(self.titles), self.suitable(relation)
        return [place for place in range(len(names) * inputs) if names[place // inputs] in suitable]

    def pick(self, state: State, wanted: Sequence[int]) -> Iterator[tuple[Sequence[int], Tensor]]:
        (relation,), h, names = state.relations.values(), state["h"], list(self.titles)
        width, at_once = h.shape[1], _STORED_COLUMNS_AT_ONCE if FeatureStore(h).on_disk else _COLUMNS_AT_ONCE
        needed, rows = sorted({place % width for place in wanted}), state.targets
        # The smaller selection goes first.
        few = len(rows) < len(h) // 4
        for block in (needed[first : first + at_once] for first in range(0, len(needed), at_once)):
            places: dict[str, list[int]] = {}
            for place in (place for place in wanted if place % width in block):
                places.setdefault(names[place // width], []).append(place)
            for name, values in self.compute(relation, h[:, block].contiguous(), places):
                if some := places.get(name):
                    columns = [block.index(place % width) for place in some]
                    values = values.index_select(0, rows)[:, columns] if few else values[:, columns]
                    yield some, values if few else values.index_select(0, rows)


class NeighbourStatistics(Statistics):
    """The neighbours' mean, the node's difference from it, their std, max and min, and the mean two steps away."""

    hops, sides = 2, True
    titles: ClassVar = {
        "mean": "mean {signal} of {relation} neighbours",
        "difference": "{signal} above the mean of {relation} neighbours",
        "std": "spread of {signal} among {relation} neighbours",
        "max": "highest {signal} among {relation} neighbours",
        "min": "lowest {signal} among {relation} neighbours",
        "second_mean": "mean {signal} two {relation} steps away",
    }

    def compute(self, relation: Relation, h: Tensor, wanted: Collection[str]) -> Iterator[tuple[str, Tensor]]:
        if {"mean", "difference", "second_mean"} & set(wanted):
            yield "mean", (mean := ops.neighbour_mean(relation, h))
        if "difference" in wanted:
            yield "difference", h - mean
        for name, op in (("std", ops.neighbour_std), ("max", ops.neighbour_max), ("min", ops.neighbour_min)):
            if name in wanted:
                yield name, op(relation, h)
        if "second_mean" in wanted:
            yield "second_mean", ops.neighbour_mean(relation, mean)

    def suitable(self, relation: Relation) -> Collection[str]:
        if not relation.structure.symmetric:
            return "mean", "max", "min"
        # Within a shared key a second step reaches nobody new.
        return self.titles.keys() - {"second_mean"} if relation.shared_key else self.titles


class BetaBands(Statistics):
    """The Beta wavelets of order 2 (Tang et al., 2022): 3 (I - L/2)², 6 (L/2)(I - L/2) and 3 (L/2)²."""

    hops = 2
    titles: ClassVar = {band: f"{band} band of {{signal}} over {{relation}}" for band in ("low", "middle", "high")}

    def compute(self, relation: Relation, h: Tensor, wanted: Collection[str]) -> Iterator[tuple[str, Tensor]]:
        bands = ops.laplacian_polynomial(relation, h, [[3, -3, 0.75], [0, 3, -1.5], [0, 0, 0.75]])
        return zip(self.titles, bands.unbind(1), strict=True)

    def suitable(self, relation: Relation) -> Collection[str]:
        return () if relation.shared_key else self.titles
