"""The fitted pipeline: own values, then the columns of families that read no labels, then those that do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gadkit.features.catalogue import Choice
from gadkit.features.family import Family
from gadkit.features.own_values import OwnValues
from gadkit.features.schema import Schema
from gadkit.features.signals import Signals, scaler
from gadkit.features.walks import Walks
from gadkit.graph import FeatureStore, Graph, Relation
from gadkit.graph.mapped import release
from gadkit.hooks import State

Step = Callable[[str], None]


class Derived(NamedTuple):
    """A column of a family, by numbers: of the view (-1 for an encoder), of the family, and among its columns."""

    view: int
    family: int
    place: int


class FeatureRows(NamedTuple):
    values: np.ndarray
    # Per row, the labelled share of the nodes one and two steps away.
    coverage: np.ndarray


@dataclass(frozen=True)
class Pipeline:
    """Which columns a table has, and all that was fitted to compute them. Trees refer to the columns by number."""

    own: OwnValues
    own_columns: list[int]
    signals: Signals
    choices: list[Choice]
    families: list[Family]
    derived: list[Derived]
    folds: int
    seed: int
    # Per column, what a missing value stands for if training had none. Otherwise NaN.
    fills: Tensor | None = None

    @property
    def width(self) -> int:
        return len(self.own_columns) + len(self.derived)

    @cached_property
    def label_free_width(self) -> int:
        return self.width - sum("labels" in self.families[column.family].reads for column in self.derived)

    @property
    def hops(self) -> float:
        """Coverage looks two steps far."""
        return max(
            [2 * (self.label_free_width < self.width), *(self.families[each.family].safe_hops for each in self.derived)]
        )

    @property
    def categorical(self) -> set[int]:
        return {place for place, column in enumerate(self.own_columns) if self.own.categories[column]}

    @cached_property
    def names(self) -> list[str]:
        inputs, titles = self.signals.names(self.own), [*map(str, self.own.views), ""]
        used = {column[:2]: self.families[column.family] for column in self.derived}
        named = {key: family.columns(inputs, titles[key[0]]) for key, family in used.items()}
        names = [self.own.names[each] for each in self.own_columns] + [named[c[:2]][c.place] for c in self.derived]
        # A user's column may be called like a derived one, or like the ids in an exported table.
        distinct = dict.fromkeys(["id", "type"] if self.own.schema.ranked_types else ["id"])
        for name in names:
            numbered = chain([name], (f"{name} ({number})" for number in count(2)))
            distinct[next(each for each in numbered if each not in distinct)] = None
        return list(distinct)[-len(names) :]

    def started(self, graph: Graph, signals: Tensor) -> "Pipeline":
        """With families that have fitted their statistics to this graph."""
        families, views = _built(self.choices, self.own, self.signals), self.own.views
        for choice, family in zip(self.choices, families, strict=True):
            suited = [at for at, view in enumerate(views) if view.suits(family)]
            choice.start(family.to(graph.device), self._state(graph, signals, suited, graph.labels, None))
        return replace(self, families=families, fills=None)

    def without_labels(self) -> "Pipeline":
        fills = None if self.fills is None else self.fills[: self.label_free_width]
        return replace(self, derived=self.derived[: self.label_free_width - len(self.own_columns)], fills=fills)

    def candidates(self, graph: Graph, signals: Tensor, labelled: Tensor) -> list[Derived]:
        """Every column that the families offer on this graph. `labelled` are some of its labelled nodes."""
        offered, views = [], self.own.views
        for view in [-1, *(at for at, view in enumerate(views) if view.of(graph).num_entries)]:
            for number, family in enumerate(self.families):
                if (view < 0) == (family.kind == "encoder") and (view < 0 or views[view].suits(family)):
                    places = family.candidates(self._state(graph, signals, [view], graph.labels, labelled))
                    places = range(len(family.columns([""] * signals.shape[1], ""))) if places is None else places
                    offered += [Derived(view, number, place) for place in places]
        return sorted(offered, key=lambda column: "labels" in self.families[column.family].reads)

    def filling(self, training: np.ndarray) -> "Pipeline":
        """With the median as the meaning of a missing value, in the columns where these rows have hardly any."""
        # LightGBM looks for missing values in 20,000 rows only, and reads them as 0 if it finds none.
        missing = sum(np.isnan(rows).sum(0) for rows in np.array_split(training, 1 + len(training) // 4096))
        rare = torch.from_numpy(missing <= len(training) // 20_000 * 5)
        medians = torch.from_numpy(training[:: 1 + len(training) // 4096]).nanmedian(0).values
        medians[list(self.categorical)] = torch.nan
        return replace(self, fills=medians.where(rare, torch.nan))

    def fill(self, table: np.ndarray) -> np.ndarray:
        if self.fills is not None:
            for rows in np.array_split(table, 1 + len(table) // 4096):
                np.copyto(rows, self.fills.numpy(), where=np.isnan(rows))
        return table

    def table(self, graph: Graph, nodes: Tensor, signals: Tensor, step: Step = lambda status: None) -> FeatureRows:
        """For training, so label features are out-of-fold. Calls `step` once per view."""
        table, own = torch.empty(len(nodes), self.width), len(self.own_columns)
        for run, values in self.own.chunks(graph, nodes, self.own_columns):
            table[run, :own] = values
        coverage = self._derive(table[:, own:], graph, nodes, signals, True, step)
        return FeatureRows(self.fill(table.numpy()), coverage)

    def chunks(
        self, graph: Graph, nodes: Tensor, out_of_fold: bool = False, step: Step = lambda status: None
    ) -> Iterator[tuple[slice, FeatureRows]]:
        """The table, a bounded run of `nodes` at a time. The edges are walked once for all runs."""
        derived, coverage = FeatureStore(graph.x).table(len(nodes), len(self.derived)), np.zeros(len(nodes))
        if self.derived:
            coverage = self._derive(derived, graph, nodes, self.signals.of(graph, self.own), out_of_fold, step)
        # Without any label, the label features stay missing.
        filled = self if (graph.labels >= 0).any() else self.without_labels()
        for run, own in self.own.chunks(graph, nodes, self.own_columns):
            table = torch.cat([own.cpu(), derived[run]], 1).numpy()
            filled.fill(table[:, : filled.width])
            yield run, FeatureRows(table, coverage[run])

    def _derive(
        self, table: Tensor, graph: Graph, nodes: Tensor, signals: Tensor, out_of_fold: bool, step: Step
    ) -> np.ndarray:
        """Fills the table of derived columns, and returns the coverage."""
        first, labels = self.label_free_width - len(self.own_columns), graph.labels
        # One state for all views, so that they share its memo.
        shared = self._state(graph, signals, [], torch.full_like(labels, -1), nodes)
        if out_of_fold:
            # For families that learned from labels: the nodes whose columns must not depend on what theirs taught.
            shared["out_of_fold"] = labels >= 0
        for view in [-1, *range(len(self.own.views))]:
            self._write(table, self.derived[:first], view, replace(shared, relations=self._relations(graph, [view])))
            if view >= 0:
                step(str(self.own.views[view]))
        table, columns, coverage = table[:, first:], self.derived[first:], torch.zeros(len(nodes))
        if not columns or not (labels >= 0).any():
            table.fill_(torch.nan)
            return coverage.double().numpy()
        for rows, visible, count_scale in self._folds(labels, nodes, out_of_fold):
            part = table if rows is None else table.new_empty(len(rows), len(columns))
            some = nodes if rows is None else nodes[rows.to(nodes.device)]
            labelled, reached = torch.zeros(2, len(some), device=nodes.device)
            for view in sorted({column.view for column in columns}):
                state = self._state(graph, signals, [view], visible, some)
                state["graph.count_scale"] = count_scale
                if view >= 0:
                    state["degree"] = graph.relations[self.own.views[view].relation].degree
                self._write(part, columns, view, state)
                if view >= 0 and self.own.views[view].side == "both":
                    labelled += Walks.of(state).labelled
                    reached += self.own.views[view].of(graph).degree[some]
            coverage[slice(None) if rows is None else rows] = _rounded(labelled / reached.where(reached > 0, 1)).cpu()
            if rows is not None:
                table[rows] = part
        return coverage.double().numpy()

    def _folds(self, labels: Tensor, nodes: Tensor, out_of_fold: bool) -> Iterator[tuple[Tensor | None, Tensor, float]]:
        """Groups of rows (None for all), the labels that each may see, and the factor on its counts.

        Out of fold, a labelled node sees no label of its own fold. Leaving out only its own would not do for training:
        within a shared key, the anomalies would be just those nodes that see one anomaly less, and trees find that.
        """
        if not out_of_fold:
            yield None, labels, 1 - 1 / self.folds
            return
        order = torch.randperm(len(labels), generator=torch.Generator().manual_seed(self.seed))
        fold_of = (order % self.folds).to(labels.device).where(labels >= 0, self.folds)
        for fold in range(self.folds + 1):
            if len(rows := (fold_of[nodes] == fold).nonzero()[:, 0].cpu()):
                yield rows, labels.masked_fill(fold_of == fold, -1), 1 if fold < self.folds else 1 - 1 / self.folds

    def _write(self, table: Tensor, columns: Sequence[Derived], view: int, state: State) -> None:
        for number, family in enumerate(self.families):
            if wanted := {column.place: at for at, column in enumerate(columns) if column[:2] == (view, number)}:
                for places, values in family.pick(state, list(wanted)):
                    table[:, [wanted[place] for place in places]] = _rounded(values, family.resolution).cpu()
                    release()

    def _state(self, graph: Graph, signals: Tensor, views: list[int], labels: Tensor, nodes: Tensor | None) -> State:
        known = (labels >= 0).nonzero()[:, 0] if nodes is None else nodes[:0]
        targets = torch.arange(len(labels), device=labels.device) if nodes is None else nodes
        values, counts = {"x": signals, "h": signals}, (0,) * signals.shape[1]
        return State(values, self._relations(graph, views), graph.relations, labels, known, targets, counts, self.seed)

    def _relations(self, graph: Graph, views: list[int]) -> dict[str, Relation]:
        return {str(self.own.views[view]): self.own.views[view].of(graph) for view in views if view >= 0}

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        description = {name: getattr(self, name) for name in ("own_columns", "choices", "derived", "folds", "seed")}
        description |= {"counted": self.own.counted, "own_fills": list(self.own.fills.items())}
        description |= {"signal_columns": self.signals.columns, "signals": self.signals.kept}
        tensors = _together(self.signals, self.families).state_dict()
        return description, dict(tensors) | ({} if self.fills is None else {"fills": self.fills})

    @classmethod
    def restore(
        cls, schema: Schema, saved: dict[str, Any], tensors: dict[str, Tensor], device: torch.device
    ) -> "Pipeline":
        own = OwnValues(schema, saved["counted"], dict(saved["own_fills"]))
        scale = scaler([own.categories[column] for column in saved["signal_columns"]])
        signals = Signals(saved["signal_columns"], scale, saved["signals"])
        choices = [Choice.of({**settings, "name": name}) for name, settings in saved["choices"]]
        families, fills = _built(choices, own, signals), tensors.pop("fills", None)
        _together(signals, families).to(device).load_state_dict(tensors)
        derived = [Derived(*column) for column in saved["derived"]]
        return cls(own, saved["own_columns"], signals, choices, families, derived, saved["folds"], saved["seed"], fills)


def _built(choices: list[Choice], own: OwnValues, signals: Signals) -> list[Family]:
    return [choice.build(len(signals.kept), own.schema.relations) for choice in choices]


def _together(signals: Signals, families: list[Family]) -> nn.Module:
    return nn.ModuleDict({"scale": signals.scale, "families": nn.ModuleList(families)})


def _rounded(values: Tensor, resolution: float = Family.resolution) -> Tensor:
    return (values / resolution).round_().mul_(resolution).float()
