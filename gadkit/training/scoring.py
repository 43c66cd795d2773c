"""What a fitted model does with a graph: which labels each node may read, and its scores and flags."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gadkit import ranks
from gadkit.errors import InputError, NotFittedError
from gadkit.graph import Graph
from gadkit.graph.arrays import ArrayLike
from gadkit.ops.memory import release_spare_memory
from gadkit.torch_state import default_modes
from gadkit.training import weights
from gadkit.training.decision import Calibration
from gadkit.training.method import Method
from gadkit.training.node_set import NodeSet
from gadkit.training.nodes import rows_meant
from gadkit.training.randomness import seeded


class Scoring(Method):
    """The half of `Detector` that scores."""

    # Nodes that score above it are flagged.
    threshold_: float
    calibration_: Calibration | None
    weight_units_: weights.Units
    # The validation and test nodes of a model that reads labels.
    held_out_: NodeSet

    @default_modes()
    def score(
        self,
        graph: Graph,
        *,
        nodes: ArrayLike | None = None,
        rows: ArrayLike | None = None,
        use_all_labels: bool = False,
    ) -> Tensor:
        """Score all nodes, or a few from only the part of the graph that they depend on.

        A model that reads neighbours' labels scores its validation and test nodes without any of those nodes' labels,
        so that they can be measured. Every other node gets all labels that the graph has.

        Args:
            graph: the training graph, or another with its features and relations.
            nodes: n ids, or an (N,) mask. Integers are refused if they could be either ids or other nodes' rows.
            rows: n row numbers, instead of `nodes`.
            use_all_labels: whether validation and test nodes get all labels too.

        Returns:
            (N,) float64 in node order, or (n,) in the order given, on the graph's device. Higher is more anomalous,
            and a supervised model's scores are probabilities.
        """
        self._require_alike(graph)
        self.require_runnable()
        everyone, rows = nodes is None and rows is None, rows_meant(graph, nodes, rows)
        scores = torch.empty(len(rows), dtype=torch.float64, device=graph.device)
        try:
            if len(rows) and (everyone or self.fields(graph, rows) is None):
                for places, prepared in self.prepared_groups(graph, rows, use_all_labels):
                    scores[places] = self.score_prepared(prepared, rows[places])
            elif len(rows):
                for places, restricted in _groups(self.is_held_out(graph, rows) & (not use_all_labels)):
                    score = partial(self._score_in_subgraphs, graph, restricted)
                    together = ranks.current()
                    scores[places] = together.shared_out(rows[places], score) if together else score(rows[places])
        finally:
            release_spare_memory()
        return scores

    @default_modes()
    def predict(
        self,
        graph: Graph,
        *,
        nodes: ArrayLike | None = None,
        rows: ArrayLike | None = None,
        use_all_labels: bool = False,
    ) -> Tensor:
        """Flag the nodes whose score exceeds `threshold_`. The arguments are those of `score`.

        Returns:
            (N,) or (n,) int64: 1 for a flagged node, else 0.
        """
        self._require_alike(graph)
        rows = None if nodes is None and rows is None else rows_meant(graph, nodes, rows)
        return self.flags_for(graph, self.score(graph, rows=rows, use_all_labels=use_all_labels), rows).long()

    def flags_for(self, graph: Graph, scores: Tensor, rows: Tensor | None = None) -> Tensor:
        """Which of the `scores` of these rows, or of all, raise an alert. Nodes that are only context never do."""
        ranked = self.schema_.ranked(graph)
        return (scores > self.threshold_) & (ranked if rows is None else ranked[rows.cpu()]).to(scores.device)

    def is_held_out(self, graph: Graph, rows: Tensor) -> Tensor:
        """(n,) bool: which of the (n,) rows are scored without the held-out labels, as `prepare(graph)` leaves them."""
        # A model of format 1 keeps its scores, for which no node read those labels.
        if not self.reads_labels or graph.y is None or len(self.held_out_.format_1):
            return torch.ones_like(rows, dtype=torch.bool)
        return self.held_out_.finder(graph)(rows)

    @default_modes()
    def prepare(self, graph: Graph, use_all_labels: bool = False) -> Graph:
        """The graph as the model sees it: aligned, and without the held-out labels unless `use_all_labels`."""
        self._require_alike(graph)
        return self._with_visible_labels(self._aligned(graph), None if use_all_labels else self.held_out_.finder(graph))

    def prepared_groups(
        self, graph: Graph, rows: Tensor, use_all_labels: bool = False
    ) -> Iterator[tuple[Tensor, Graph]]:
        """Divides `rows` by the labels that they may read. Yields places in `rows`, and their prepared graph."""
        with_all = self.prepare(graph, use_all_labels=True)
        if use_all_labels or not self.reads_labels or len(self.held_out_.format_1):
            yield torch.arange(len(rows), device=rows.device), with_all if use_all_labels else self.prepare(graph)
            return
        held_out = self.is_held_out(graph, torch.arange(graph.num_nodes, device=graph.device))
        hidden = held_out & (graph.labels >= 0)
        for places, restricted in _groups(held_out[rows] & hidden.any()):
            yield places, with_all.with_labels(graph.labels.masked_fill(hidden, -1)) if restricted else with_all

    @default_modes()
    def score_prepared(self, graph: Graph, nodes: Tensor, ids_of: Callable[[Tensor], Any] | None = None) -> Tensor:
        """(n,) float64 for the (n,) rows `nodes` of a graph that `prepare` gave. `ids_of` names a row in an error."""
        placed = self._placed(graph)
        try:
            with seeded(self.seed, self.device) if self.draws_in_scoring else nullcontext(), torch.no_grad():
                raw = self.raw_scores(placed, nodes.to(placed.device))
        except LookupError as error:
            # Without a digest, a damaged column number shows only when it is used.
            if self.format_version_ > 1:
                raise
            raise InputError(f"The model's file, of format 1, is probably damaged ({error!r}).") from error
        raw = torch.as_tensor(raw, dtype=torch.float64, device=nodes.device)
        if raw.shape != nodes.shape:
            raise InputError(f"{self.name} gave scores of shape {tuple(raw.shape)} for {len(nodes)} nodes.")
        if not raw.isfinite().all():
            node = (ids_of or graph.ids_of)(nodes[~raw.isfinite()][:1])[0]
            raise InputError(f"The score of node {node} is not finite. Scale the features, or lower learning_rate.")
        return raw if self.calibration_ is None else self.calibration_(raw)

    def _score_in_subgraphs(self, whole: Graph, restricted: bool, rows: Tensor) -> Tensor:
        find, scores = self.held_out_.finder(whole), []
        subgraphs = self.fields(whole, rows) or ()
        with ranks.alone():
            for subgraph in subgraphs:
                hidden = partial(_in_whole, find, subgraph.nodes) if restricted else None
                graph = self._with_visible_labels(self._aligned(subgraph.graph), hidden)
                scores.append(
                    self.score_prepared(graph, subgraph.targets, partial(_in_whole, whole.ids_of, subgraph.nodes))
                )
        return torch.cat(scores)

    def _with_visible_labels(self, graph: Graph, is_hidden: Callable[[Tensor], Tensor] | None) -> Graph:
        if not self.reads_labels:
            return graph.with_labels(None)
        labelled = (graph.labels >= 0).nonzero()[:, 0]
        return graph.with_labels(graph.labels.index_fill(0, labelled[is_hidden(labelled)], -1)) if is_hidden else graph

    def _aligned(self, graph: Graph) -> Graph:
        return weights.in_units(self.schema_.align(graph), self.weight_units_)

    def _placed(self, graph: Graph) -> Graph:
        """Where `learn` and `raw_scores` take it. Of a graph in parts, only those go to the device."""
        return graph if self.batched else graph.to("cpu" if ranks.current() else self.device)

    def _require_alike(self, graph: Graph) -> None:
        self._require_fitted()
        require_graph(graph)
        weights.require_alike(self.schema_.with_own_relations(graph), self.weight_units_)

    def _require_fitted(self) -> None:
        if not hasattr(self, "threshold_"):
            raise NotFittedError(f"This {self.name} detector is not fitted yet; call fit(graph) first.")


def require_graph(graph: object) -> None:
    if not isinstance(graph, Graph):
        raise InputError(
            f"Expected a gadkit.Graph, got {type(graph).__name__}. Make one with Graph.from_pyg(data), from_networkx, "
            "from_scipy, from_tables, gadkit.load(file) or Graph(x, relations, y). What read_tables gives has `.graph`."
        )


def _groups(mask: Tensor) -> Iterator[tuple[Tensor, bool]]:
    """The places of each value that the mask holds."""
    return ((places, value) for value in (True, False) if len(places := (mask == value).nonzero()[:, 0]))


def _in_whole(function: Callable[[Tensor], Any], nodes: Tensor, rows: Tensor) -> Any:
    """Applies a function of the whole graph's rows to `rows` of the subgraph that consists of `nodes`."""
    return function(nodes[rows])
