"""What every detector shares: the rules on labels, calibration, the threshold and the model file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from gadkit import ranks
from gadkit.errors import InputError, NotFittedError
from gadkit.explain import Explainer, Explanation
from gadkit.graph import Graph, Split
from gadkit.graph.arrays import ArrayLike
from gadkit.hooks import Count
from gadkit.hooks.settings import checked
from gadkit.ops import ReceptiveField
from gadkit.ops.memory import release_spare_memory
from gadkit.torch_state import default_modes
from gadkit.training import metrics, weights
from gadkit.training.decision import Calibration, budget_threshold
from gadkit.training.fingerprints import outline
from gadkit.training.held_out import remember, without_labels_of
from gadkit.training.method import Method
from gadkit.training.metrics import Validation
from gadkit.training.model_file import tensors_under, write_model
from gadkit.training.nodes import rows_meant
from gadkit.training.randomness import seeded
from gadkit.training.schema import Schema

# The share of nodes that is flagged when neither labels nor a budget say otherwise.
DEFAULT_ALERT_SHARE = 0.05


class Detector(Method):
    """Made by `gadkit.detector`. A subclass gives `Settings`, `learn`, `raw_scores`, `export` and `restore`."""

    kind: ClassVar[str] = "detector"

    # Nodes that score above it are flagged.
    threshold_: float
    calibration_: Calibration | None
    held_out_: Tensor
    weight_units_: weights.Units
    # The split that `fit` used. A model file does not keep it.
    split_: Split | None = None

    @default_modes()
    def fit(self, graph: Graph, split: Split | None = None, *, top: int | None = None) -> Self:
        """Train, calibrate and choose the threshold. The default split is stratified, 40/20/40 and seeded.

        The threshold flags at most `top` nodes of this graph if that is given, and otherwise has the best validation
        macro-F1.
        """
        top = checked(top, Count | None, "top")
        if not isinstance(graph, Graph) or not isinstance(split, Split | None):
            raise InputError(f"fit takes a Graph and a Split, got {type(graph).__name__} and {type(split).__name__}.")
        with self._all_or_nothing():
            self.schema_ = Schema.of(graph)
            self.require_runnable()
            self.weight_units_ = weights.units_of(graph)
            graph = self._placed(self._aligned(graph))
            self.split_ = split = split or Split.stratified(graph.labels, seed=self.seed)
            split.check(graph.num_nodes)
            self._split_nodes = graph.num_nodes
            if (together := ranks.current()) is not None:
                together.require_same("data, split or settings", outline(self, graph, split))
            train, val = (nodes.to(graph.device) for nodes in (split.train, split.val))
            train, val = train[graph.labels[train] >= 0], val[graph.labels[val] >= 0]
            supervised = len(train) > 0 if self.supervised is None else self.supervised
            if supervised:
                _require_both_classes(graph.labels[train], "training")
            if supervised and len(val):
                _require_both_classes(graph.labels[val], "validation")
            validation = Validation(val, graph.labels[val]) if metrics.has_both_classes(graph.labels[val]) else None

            known = torch.full_like(graph.labels, -1).index_copy(0, train, graph.labels[train])
            visible = graph.with_labels(known if supervised else None)
            with self._seeded():
                self.rounds_ = self.learn(visible, validation if supervised else None, None)

            self.held_out_ = self._held_out(graph, split)
            self._decide(visible, validation, top)
        return self

    @default_modes()
    def refit(self, graph: Graph) -> Self:
        """Train again on all labels, for as long as `fit` found best. Calibration and threshold stay as they are."""
        self._require_fitted()
        if self.calibration_ is None:
            raise InputError(f"refit trains on all labels, but {self.name} was trained without any. Use fit.")
        self.require_runnable()
        graph = self._placed(self._aligned(graph))
        _require_both_classes(graph.labels, "training")
        with self._all_or_nothing(), self._seeded():
            self.learn(graph, None, self.rounds_)
            self.held_out_, self.split_ = self.held_out_[:0], None
        return self

    @default_modes()
    def carry_forward(self, graph: Graph, split: Split, *, top: int | None = None) -> Self:
        """Hand a model that was fitted on the past the whole graph, of whose labels it may read only `split.train`.

        Nothing is learned. With `top`, the threshold flags at most that many nodes of this graph.
        """
        self._require_fitted()
        top = checked(top, Count | None, "top")
        split.check(graph.num_nodes)
        with self._all_or_nothing():
            self.split_, self.held_out_ = split, torch.cat([self.held_out_, self._held_out(graph, split)]).unique()
            self._split_nodes = graph.num_nodes
            if top is not None:
                self.threshold_ = budget_threshold(self.score(graph), top)
        return self

    @default_modes()
    def score(self, graph: Graph, *, nodes: ArrayLike | None = None, use_all_labels: bool = False) -> Tensor:
        """(N,) float64 in node order; higher is more anomalous. A supervised model's are probabilities.

        With `nodes` (row numbers, a mask or ids), only their scores, from only the part of the graph that they depend
        on. A model that reads neighbours' labels ignores those of its validation and test nodes, unless
        `use_all_labels`.
        """
        self._require_fitted()
        weights.require_alike(self.schema_.with_own_relations(graph), self.weight_units_)
        self.require_runnable()
        rows = torch.arange(graph.num_nodes, device=graph.device) if nodes is None else rows_meant(graph, nodes)

        def in_fields(rows: Tensor) -> Tensor:
            fields = self.fields(graph, rows) or ()
            with ranks.alone():
                return torch.cat([self._score_field(graph, field, use_all_labels) for field in fields])

        if not len(rows):
            return rows.double()
        with _tidying():
            if nodes is None or self.fields(graph, rows) is None:
                return self.score_prepared(self.prepare(graph, use_all_labels), rows)
            together = ranks.current()
            return in_fields(rows) if together is None else together.shared_out(rows, in_fields)

    @default_modes()
    def predict(self, graph: Graph, *, nodes: ArrayLike | None = None, use_all_labels: bool = False) -> Tensor:
        """(N,) int64, or one per node in `nodes`: 1 for the flagged, else 0."""
        return (self.score(graph, nodes=nodes, use_all_labels=use_all_labels) > self.threshold_).long()

    @default_modes()
    def evaluate(self, graph: Graph, split: Split | None = None, scores: Tensor | None = None) -> dict[str, Any]:
        """AUROC, AUPRC, recall at K and `predict`'s macro-F1 for `val` and `test`; None where a class is absent."""
        scores, split = self.score(graph) if scores is None else scores, split or self.split_
        if split is None or (split is self.split_ and graph.num_nodes != self._split_nodes):
            raise InputError(
                "Pass a split to evaluate. A model knows only that of `fit`, until it is refitted or saved."
            )
        split.check(graph.num_nodes)
        parts = {"val": split.val, "test": split.test}
        return {name: metrics.evaluate(scores[at], graph.labels[at], self.threshold_) for name, at in parts.items()}

    @default_modes()
    def explain(self, graph: Graph, node_id: str | int) -> Explanation:
        """The features, relations and neighbours that drove a node's score. A graph without ids takes a row number."""
        return Explainer(self, graph).explain(graph.row_of(node_id))

    @default_modes()
    def save(self, path: str | os.PathLike[str]) -> None:
        self._require_fitted()
        learned, tensors = self.export()
        description = {
            "detector": self.name,
            "seed": self.seed,
            "preset": self.preset,
            "settings": self.all_settings(),
            "schema": asdict(self.schema_),
            "calibration": self.calibration_ and asdict(self.calibration_),
            "threshold": self.threshold_,
            "rounds": self.rounds_,
            "weight_units": self.weight_units_,
            "learned": learned,
        }
        write_model(path, description, {"held_out": self.held_out_} | {f"learned.{k}": v for k, v in tensors.items()})

    @default_modes()
    def load_fitted(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        """The reverse of `save`."""
        self.preset, self.schema_ = description["preset"], Schema(**description["schema"])
        self.calibration_ = description["calibration"] and Calibration(**description["calibration"])
        self.threshold_, self.rounds_ = description["threshold"], description["rounds"]
        self.held_out_, self.weight_units_ = tensors["held_out"], description["weight_units"]
        with self._seeded():
            self.restore(description["learned"], tensors_under("learned.", tensors))
        return self

    @default_modes()
    def prepare(self, graph: Graph, use_all_labels: bool = False) -> Graph:
        """The graph as the model sees it: aligned, and with only the labels that it may read."""
        self._require_fitted()
        graph = self._aligned(graph)
        if not self.reads_labels:
            return graph.with_labels(None)
        return graph if use_all_labels else without_labels_of(graph, self.held_out_)

    @default_modes()
    def score_prepared(self, graph: Graph, nodes: Tensor, ids_of: Callable[[Tensor], Any] | None = None) -> Tensor:
        raw = self._finite_scores(graph, nodes, ids_of)
        return raw if self.calibration_ is None else self.calibration_(raw)

    def _score_field(self, whole: Graph, field: ReceptiveField, use_all_labels: bool) -> Tensor:
        graph = self.prepare(field.graph, use_all_labels=True)
        if self.reads_labels and not use_all_labels:
            graph = without_labels_of(graph, self.held_out_, whole, field.nodes)
        return self.score_prepared(graph, field.targets, lambda rows: whole.ids_of(field.nodes[rows]))

    def _aligned(self, graph: Graph) -> Graph:
        return weights.in_units(self.schema_.align(graph), self.weight_units_)

    def _placed(self, graph: Graph) -> Graph:
        """Where `learn` and `raw_scores` take it. Of a graph in parts, only those go to the device."""
        return graph if self.batched else graph.to("cpu" if ranks.current() else self.device)

    def _finite_scores(self, graph: Graph, nodes: Tensor, ids_of: Callable[[Tensor], Any] | None = None) -> Tensor:
        placed = self._placed(graph)
        with self._seeded(), torch.no_grad():
            raw = self.raw_scores(placed, nodes.to(placed.device))
        raw = torch.as_tensor(raw, dtype=torch.float64, device=nodes.device)
        if raw.shape != nodes.shape:
            raise InputError(f"{self.name} gave scores of shape {tuple(raw.shape)} for {len(nodes)} nodes.")
        if not raw.isfinite().all():
            node = (ids_of or graph.ids_of)(nodes[~raw.isfinite()][:1])[0]
            raise InputError(f"The score of node {node} is not finite. Scale the features, or lower learning_rate.")
        return raw

    def _held_out(self, graph: Graph, split: Split) -> Tensor:
        # A labelled node outside the split may be someone's test node too.
        withheld = (graph.labels >= 0).cpu().index_fill(0, split.train, False)
        withheld[torch.cat([split.val, split.test])] = True
        return remember(graph, (withheld & self.reads_labels).nonzero()[:, 0])

    def _decide(self, visible: Graph, validation: Validation | None, top: int | None) -> None:
        supervised, scored = visible.y is not None, visible if self.reads_labels else visible.with_labels(None)
        self.calibration_ = Calibration() if supervised else None
        if validation is not None:
            scores = self._finite_scores(scored, validation.nodes)
            if supervised:
                self.calibration_ = Calibration.fit(scores, validation.labels)
                scores = self.calibration_(scores)
            self.threshold_ = metrics.Ranking(scores, validation.labels).best_threshold()
        if validation is None or top is not None:
            known = visible.labels[visible.labels >= 0]
            share = float(known.double().mean()) if supervised else DEFAULT_ALERT_SHARE
            scores = self.score_prepared(scored, torch.arange(visible.num_nodes, device=visible.device))
            self.threshold_ = budget_threshold(scores, top or max(1, round(share * visible.num_nodes)))

    def _require_fitted(self) -> None:
        if not hasattr(self, "threshold_"):
            raise NotFittedError(f"This {self.name} detector is not fitted yet; call fit(graph) first.")

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        with seeded(self.seed, self.device), torch.enable_grad():
            yield

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A failed or interrupted fit leaves the earlier model, and not a mixture of two."""
        before = dict(vars(self))
        try:
            with _tidying():
                yield
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise


@contextmanager
def _tidying() -> Iterator[None]:
    try:
        yield
    finally:
        release_spare_memory()


def _require_both_classes(labels: Tensor, role: str) -> None:
    anomalies, normals = int((labels == 1).sum()), int((labels == 0).sum())
    if not (anomalies or normals):
        raise InputError(
            f"There are no {role} labels, and this detector needs both anomalies (1) and normal nodes (0)."
        )
    if not (anomalies and normals):
        remedy = (
            " If only the frauds are listed, use --unlabelled-as-normal." if anomalies and role == "training" else ""
        )
        raise InputError(
            f"The {role} labels hold only one class: {anomalies} anomalies (1) and {normals} normal nodes (0). "
            f"Both classes are needed; -1 means unknown.{remedy}"
        )
