"""Tables of nodes, edges and labels as a graph."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Graph, Split
from gadkit.io.tables.ages import Ages
from gadkit.io.tables.assembly import assemble
from gadkit.io.tables.drift import drift_warnings
from gadkit.io.tables.edge_names import named_sources
from gadkit.io.tables.layout import Layout, Reading
from gadkit.io.tables.leaks import find_leaks, leak_warnings
from gadkit.io.tables.reader import Reader
from gadkit.io.tables.summary import Summary, printable
from gadkit.io.tables.table import database, folded
from gadkit.progress import progress_bar
from gadkit.torch_state import default_modes
from gadkit.training import Detector, detector

__all__ = ["Summary", "TableWarning", "Tables", "read_tables"]

_NAME_COLUMNS = ("id", "label", "source", "target", "relation", "weight", "time", "ignore", "category")
Names = str | Sequence[str] | None


class TableWarning(UserWarning):
    """Something in the tables that a person should check. The summary lists these too."""


@dataclass(frozen=True)
class Tables:
    graph: Graph
    summary: Summary
    # With `time`: the split of `graph`, and the graph as it was when validation ended, with its own split.
    split: Split | None = None
    past: tuple[Graph, Split] | None = None

    @classmethod
    def of(cls, graph: Graph) -> "Tables":
        """For a graph that came from elsewhere."""
        leaks = find_leaks(graph)
        return cls(graph, Summary(facts=[repr(graph)], warnings=leak_warnings(leaks), leaks=leaks))

    def fit(self, model: Detector | None = None, *, top: int | None = None) -> Detector:
        """Train `model`, or the default detector. With `time`, it learns from the past alone."""
        model = model or detector()
        if self.past is None or self.split is None:
            return model.fit(self.graph, top=top)
        return model.fit(*self.past).carry_forward(self.graph, self.split, top=top)

    def evaluate(self, model: Detector, scores: Tensor | None = None) -> dict[str, Any]:
        """The metrics of the model that `fit` gave. With `time`, those of validation are taken on the past."""
        metrics = model.evaluate(self.graph, scores=scores)
        return metrics if self.past is None else metrics | {"val": model.evaluate(*self.past)["val"]}


@default_modes()
def read_tables(
    nodes: Any = None,
    edges: Any = None,
    *,
    labels: Any = None,
    id: str | None = None,
    label: str | None = None,
    positive: str | float | None = None,
    negative: str | float | None = None,
    unlabelled_as_normal: bool = False,
    source: str | None = None,
    target: str | None = None,
    relation: str | None = None,
    weight: str | None = None,
    directed: bool = False,
    link_by: Names = None,
    ignore: Names = None,
    category: Names = None,
    time: Names = None,
    decimal_comma: bool | None = None,
    encoding: str | None = None,
    as_of: str | date | None = None,
    like: Detector | None = None,
    progress: bool = True,
) -> Tables:
    """Read CSV, TSV or Parquet files, or pandas, polars or Arrow frames.

    Args:
        nodes: one row per node. Its other columns become features.
        edges: one table, a list of them, or a mapping from relation names to them.
        labels: ids with their labels, or only the ids of anomalies.
        id, label, source, target: the columns in these roles. All but a node table's label are found if unambiguous.
        positive, negative: the labels of anomalies and normal nodes, unless they are 1/0, true/false or yes/no.
        unlabelled_as_normal: for when only anomalies are labelled.
        relation, weight: the columns that name each edge's relation and give its weight.
        directed: whether detectors may tell incoming from outgoing edges.
        link_by: node columns whose equal values link nodes.
        ignore: columns to leave out.
        category: node columns whose numbers are codes, such as postcodes.
        time: the columns that tell when a row arose. `Tables.fit` then trains on the past and tests on the future.
        decimal_comma, encoding: how text files write numbers and characters.
        as_of: with `like`, the day that these tables describe, if their dates do not show it.
        like: a model whose training tables these are read like, so that no other option is needed.
    """
    texts = {"id": id, "label": label, "positive": positive, "negative": negative, "source": source, "target": target}
    texts |= {"relation": relation, "weight": weight, "encoding": encoding}
    texts |= {"as_of": as_of.strftime("%Y-%m-%d") if isinstance(as_of, date) else as_of}
    lists = {"link_by": link_by, "ignore": ignore, "category": category, "time": time}
    flags = {"unlabelled_as_normal": unlabelled_as_normal, "directed": directed}
    given: dict[str, Any] = {name: str(value) for name, value in texts.items() if value is not None}
    given |= {name: _listed(value) for name, value in lists.items() if value is not None}
    given |= {name: True for name, value in flags.items() if value}
    given |= {} if decimal_comma is None else {"decimal_comma": bool(decimal_comma)}
    sources = named_sources(edges)
    if nodes is None and not sources:
        raise InputError("Give a table of nodes (--nodes), of edges (--edges), or both.")
    if directed and not sources and like is None:
        raise InputError("--directed needs --edges.")
    if like is not None and not hasattr(like, "schema_"):
        raise InputError("like must be a fitted detector.")
    stored = Layout() if like is None else Layout.from_origin(like.schema_.origin)
    layout, summary = Layout(**given) if like is None else stored.updated(given), Summary()
    ages, categories = Ages(layout), {} if like is None else like.schema_.categories

    steps = (nodes is not None) + len(sources) + (labels is not None) + 3
    with progress_bar("Tables", steps, progress) as advance, database() as db:
        reading = Reading(db, layout, summary, like is None, categories, stored.encoding)
        records, timeline = Reader(reading, advance).read(nodes, sources, labels, _new_columns(given, stored))
        advance("building the graph")
        db.drop_tables()
        graph, split, past = assemble(records, layout, ages, db), None, None
        if timeline is not None:
            split, past_split = timeline.split, timeline.past_split
            earlier = assemble(records.keep(timeline.nodes, timeline.edges), layout, Ages(layout), db)
            past = _with_labels_of(earlier, past_split), past_split
    summary.facts.insert(0, repr(graph))
    ages.report(summary)
    if like is None:
        summary.leaks = find_leaks(past[0] if past else graph)
        summary.warnings += leak_warnings(summary.leaks)
    else:
        summary.warnings += drift_warnings(stored, Layout.from_origin(graph.origin), records.edges)
    for warning in summary.warnings:
        warnings.warn(printable([warning]), TableWarning, stacklevel=2)
    return Tables(graph, summary, split, past)


def _listed(names: Any) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))


def _new_columns(given: dict[str, Any], stored: Layout) -> dict[str, list[str]]:
    """The columns that must exist. Those that only repeat the training options need not, as a label does not."""
    known = {option: set(map(folded, _listed(getattr(stored, option)))) for option in _NAME_COLUMNS}
    return {
        option: [name for name in _listed(given.get(option)) if folded(name) not in known[option]] for option in known
    }


def _with_labels_of(graph: Graph, split: Split) -> Graph:
    labels = graph.labels.new_full((graph.num_nodes,), -1)
    for nodes in split.parts.values():
        labels[nodes] = graph.labels[nodes]
    return graph if graph.y is None else graph.with_labels(labels)
