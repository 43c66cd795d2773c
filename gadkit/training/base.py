"""`Detector`, the user's interface: training, thresholds, metrics, explanations and saving."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from numbers import Integral
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from gadkit import ranks
from gadkit.errors import InputError
from gadkit.explain import Explainer, Explanation
from gadkit.features.schema import Schema
from gadkit.files import atomic_path
from gadkit.graph import Graph, Split
from gadkit.graph.arrays import ArrayLike, as_numbers, require_length
from gadkit.hooks import Count, State
from gadkit.hooks.settings import checked
from gadkit.ops.memory import release_spare_memory
from gadkit.torch_state import default_modes
from gadkit.training import metrics, weights
from gadkit.training.decision import Calibration, budget_threshold
from gadkit.training.fingerprints import outline
from gadkit.training.metrics import Validation
from gadkit.training.model_file import FORMAT_VERSION, encode
from gadkit.training.node_set import NodeSet, signature
from gadkit.training.nodes import rows_meant
from gadkit.training.randomness import seeded
from gadkit.training.scoring import Scoring, require_graph

# The share of nodes that is flagged when neither labels nor a budget say otherwise.
DEFAULT_ALERT_SHARE = 0.05


class Detector(Scoring):
    """Made by `gadkit.detector`. A subclass implements `Method`."""

    kind: ClassVar[str] = "detector"

    # The nodes whose labels it learned from.
    trained_nodes_: NodeSet
    # The split that `fit` used. A model file does not keep it.
    split_: Split | None = None

    @default_modes()
    def fit(self, graph: Graph, split: Split | None = None, *, top: int | None = None) -> Self:
        """Train afresh, calibrate and choose the threshold.

        Args:
            graph: with labels, unless the detector needs none.
            split: by default the first of `graph.splits`, or else a seeded, stratified 40/20/40 one.
            top: flag this many new suspects of the graph; nodes that are labelled anomalies do not count. By default
                the threshold has the best validation macro-F1.

        Returns:
            The detector itself, with the split as `split_`.
        """
        top = checked(top, Count | None, "top")
        require_graph(graph)
        if split is None and graph.splits and self.progress and ranks.is_first():
            print(f"Using the split that came with the data: {graph.splits[0]}", file=sys.stderr)
        if split is None:
            split = graph.splits[0] if graph.splits else Split.stratified(graph.labels, seed=self.seed)
        _require_split(split, graph)
        with self._all_or_nothing():
            self.schema_, self.format_version_ = Schema.of(graph), FORMAT_VERSION
            self.require_runnable()
            self.weight_units_ = weights.units_of(graph)
            placed = self._placed(self._aligned(graph))
            if (together := ranks.current()) is not None:
                together.require_same("data, split or settings", outline(self, placed, split))
            labels = placed.labels
            train, val = (nodes.to(labels.device) for nodes in (split.train, split.val))
            train, val = train[labels[train] >= 0], val[labels[val] >= 0]
            supervised = len(train) > 0 if self.supervised is None else self.supervised
            if supervised:
                _require_both_classes(labels[train], "training")
            if supervised and len(val):
                _require_both_classes(labels[val], "validation")
            if supervised and top and len(train) == graph.num_nodes:
                raise InputError("top takes its threshold from nodes that were not trained on. Hold some out.")
            validation = Validation(val, labels[val]) if metrics.has_both_classes(labels[val]) else None

            known = torch.full_like(labels, -1).index_copy(0, train, labels[train])
            visible = placed.with_labels(known if supervised else None)
            with seeded(self.seed, self.device):
                self.rounds_ = self.learn(visible, validation if supervised else None, None)

            self.held_out_ = self.trained_nodes_ = NodeSet()
            self._calibrate(visible, validation, self.schema_.ranked(graph))
            return self.carry_forward(graph, split, top=top)

    @default_modes()
    def refit(self, graph: Graph) -> Self:
        """Train again on all labels, for as long as `fit` found best. Calibration and threshold stay as they are.

        Args:
            graph: with the features and relations of `fit`, and weighted where that graph was, in any unit.

        Returns:
            The detector itself. `evaluate` now refuses every node that is labelled in this graph.
        """
        self._require_alike(graph)
        if self.calibration_ is None:
            raise InputError(f"refit trains on all labels, but {self.name} was trained without any. Use fit.")
        self.require_runnable()
        _require_both_classes(graph.labels, "training")
        with self._all_or_nothing(), seeded(self.seed, self.device):
            self.weight_units_ = weights.units_of(self.schema_.with_own_relations(graph))
            self.learn(self._placed(self._aligned(graph)), None, self.rounds_)
            self.held_out_, self.split_ = NodeSet(), None
            self.trained_nodes_ = NodeSet().including(graph, graph.labels >= 0)
        return self

    @default_modes()
    def carry_forward(self, graph: Graph, split: Split, *, top: int | None = None) -> Self:
        """Hand a model that was fitted on the past the whole graph, in which `split.train` are its training nodes.

        Nothing is learned. The arguments and the result are those of `fit`.
        """
        self._require_alike(graph)
        top = checked(top, Count | None, "top")
        _require_split(split, graph)
        labelled = graph.labels.cpu() >= 0
        trained = torch.zeros_like(labelled).index_fill(0, split.train, True) & labelled
        # A labelled node outside the split may be someone's test node too.
        held_out = (labelled & ~trained).index_fill(0, torch.cat([split.val, split.test]), True)
        with self._all_or_nothing():
            self.split_, self._split_graph = split, signature(graph)
            self.held_out_ = self.held_out_.including(graph, held_out & self.reads_labels)
            self.trained_nodes_ = self.trained_nodes_.including(graph, trained & (self.calibration_ is not None))
            if top is not None:
                self.threshold_ = self.top_threshold(graph, self.score(graph), top)
        return self

    def top_threshold(self, graph: Graph, scores: Tensor, top: int) -> float:
        """The threshold that `top` new suspects exceed, or fewer if the last is tied. `scores` is (N,)."""
        new = scores.cpu()[self.schema_.ranked(graph) & (graph.labels.cpu() != 1)]
        return budget_threshold(new, top) if top < len(new) else budget_threshold(scores, len(scores))

    @default_modes()
    def evaluate(self, graph: Graph, split: Split | None = None, scores: ArrayLike | None = None) -> dict[str, Any]:
        """Measure the model on the labelled validation and test nodes. Nodes that it trained on are refused.

        On any graph, a model that reads neighbours' labels is measured with training labels only.

        Args:
            graph: with the true labels.
            split: by default that of `fit`, if this is the graph of `fit`.
            scores: the (N,) result of `score(graph)`, which saves computing it again.

        Returns:
            For `val` and `test`: `auroc`, `auprc`, `recall_at_k` and `predict`'s `macro_f1`, and for each a 95%
            bootstrap interval such as `auroc_interval: [low, high]`. A part that lacks a class is None.
        """
        self._require_alike(graph)
        if split is None and (self.split_ is None or signature(graph) != self._split_graph):
            raise InputError(
                "Pass a split to evaluate. A model knows only that of `fit`, for that very graph, until it is refitted "
                "or saved."
            )
        split = _require_split(self.split_ if split is None else split, graph)
        labels, parts = graph.labels.cpu(), {"val": split.val, "test": split.test}
        for name, nodes in parts.items():
            if trained := int(self.trained_nodes_.finder(graph)(nodes[labels[nodes] >= 0]).sum()):
                raise InputError(
                    f"The model was trained on {trained:,} of the split's {len(nodes):,} {name} nodes, so its metrics "
                    "would be too good. Give this split to fit, and evaluate before any refit."
                )
        scores = self.scores_to_measure(graph, split, scores)
        return {name: metrics.evaluate(scores[at], labels[at], self.threshold_) for name, at in parts.items()}

    def scores_to_measure(self, graph: Graph, split: Split, scores: ArrayLike | None = None) -> Tensor:
        """(N,) on the CPU: `score(graph)`, or its given result, unless validation or test nodes read each other there.

        They do where the model does not know them as held out, as in another graph. Then all get training labels only.
        """
        labels, measured = graph.labels.cpu(), torch.cat([split.val, split.test])
        if self.reads_labels and not self.held_out_.finder(graph)(measured[labels[measured] >= 0]).all():
            trained = self.trained_nodes_.finder(graph)(torch.arange(graph.num_nodes)).index_fill(0, split.train, True)
            scores = self.score(graph.with_labels(labels.where(trained, -1)))
        values = as_numbers(self.score(graph) if scores is None else scores, "scores")
        require_length(values, graph.num_nodes, "scores", "node")
        if (scores := torch.from_numpy(values)).isnan().any():
            raise InputError("scores holds NaN, which has no rank. Give the result of score(graph).")
        return scores

    @default_modes()
    def explain(self, graph: Graph, node_id: str | int | None = None, *, row: int | None = None) -> Explanation:
        """Find the features, relations and neighbours that drove one node's score.

        Args:
            graph: any that `score` takes.
            node_id: the node's id. An integer is refused if it could be either an id or another node's row.
            row: the node's row number, instead of its id.

        Returns:
            The causes, each with its measured effect.
        """
        self._require_alike(graph)
        if (node_id is None and row is None) or len(rows := rows_meant(graph, node_id, row, "row")) != 1:
            raise InputError("explain takes one node: its id, or row=.")
        # Among ids that are numbers, an integer that is none of them is a wrong id and no row.
        found = graph.own_ids_of(rows)[0]
        if isinstance(node_id, Integral) and graph.has_ids and found.isdigit() and found != str(node_id):
            raise InputError(f"No node has the id '{node_id}'. Give a row number as row=.")
        return Explainer(self, graph).explain(int(rows[0]))

    def outputs(self, graph: Graph, *, use_all_labels: bool = False) -> State:
        """The embeddings and other named values of a `RecipeDetector`. Other detectors have none."""
        raise InputError(
            f"{self.name} is not one network, so it has no embeddings. Use a neural detector, such as bwgnn or gcn, "
            'whose outputs(graph)["h"] has a row per node.'
        )

    @default_modes()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, atomically, for `gadkit.load_detector`.

        Args:
            path: by custom it ends in .gadkit.
        """
        self._require_fitted()
        learned, learned_tensors = self.export()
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
        tensors = self.held_out_.to_tensors("held_out") | self.trained_nodes_.to_tensors("trained")
        content = encode(description, tensors | {f"learned.{name}": each for name, each in learned_tensors.items()})
        with atomic_path(path) as draft:
            draft.write_bytes(content)

    def _calibrate(self, visible: Graph, validation: Validation | None, ranked: Tensor) -> None:
        """Sets the calibration and the threshold, from nodes that were not trained on."""
        supervised, scored = visible.y is not None, self._with_visible_labels(visible, None)
        if validation is not None:
            self.calibration_ = None
            scores = self.score_prepared(scored, validation.nodes)
            if supervised:
                self.calibration_ = Calibration.fit(scores, validation.labels)
                scores = self.calibration_(scores)
            self.threshold_ = metrics.Ranking(scores, validation.labels).best_threshold()
            return
        self.calibration_, labels = Calibration() if supervised else None, visible.labels.cpu()
        share = float(labels[labels >= 0].double().mean()) if supervised else DEFAULT_ALERT_SHARE
        untrained = ranked & (labels < 0)
        # Too few of them cannot show where that share ends.
        nodes = (untrained if share * untrained.sum() >= 1 else ranked).nonzero()[:, 0].to(visible.device)
        self.threshold_ = budget_threshold(self.score_prepared(scored, nodes), max(1, round(share * len(nodes))))

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A failed or interrupted fit leaves the earlier model, and not a mixture of two."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise
        finally:
            release_spare_memory()


def _require_split(split: object, graph: Graph) -> Split:
    if not isinstance(split, Split):
        raise InputError(
            f"Expected a gadkit.Split(train, val, test), got {type(split).__name__}. Labels are part of the graph."
        )
    split.check(graph.num_nodes)
    return split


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
