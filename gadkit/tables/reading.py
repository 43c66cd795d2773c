"""Tables of nodes, edges and labels as a graph."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
from torch import Tensor

from gadkit.errors import InputError
from gadkit.features.ages import IN_DAYS
from gadkit.features.reference_day import clocks, shown, with_days
from gadkit.graph import Graph, Split
from gadkit.graph.node_types import require_type_name
from gadkit.graph.table_spec import NUMBER, Options, TableSpec
from gadkit.io import tables as parsing
from gadkit.io.tables import Records, Sources, Summary, TableWarning
from gadkit.io.tables.clock import read_times
from gadkit.io.tables.database import Database, database
from gadkit.io.tables.edge_names import named_sources
from gadkit.io.tables.ends import require_known_kinds
from gadkit.io.tables.labels import require_training_labels
from gadkit.io.tables.summary import listed, printable
from gadkit.io.tables.text import QUOTINGS
from gadkit.io.tables.times import AS_NUMBERS
from gadkit.progress import progress_bar
from gadkit.tables.assembly import assemble
from gadkit.tables.drift import drift_warnings
from gadkit.tables.labelling import with_labelled_types, with_normal_labels
from gadkit.tables.leaks import find_leaks, leak_warnings
from gadkit.tables.timeline import Timeline, split_by_time
from gadkit.torch_state import default_modes
from gadkit.training import Detector, detector

Names = str | Sequence[str] | None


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
    types: Mapping[str, str] | Names = None,
    separator: str | None = None,
    quoting: str | None = None,
    missing: Any = None,
    date_format: Mapping[str, str] | Names = None,
    decimal_comma: bool | None = None,
    encoding: str | None = None,
    as_of: str | date | None = None,
    like: Detector | None = None,
    progress: bool = True,
) -> Tables:
    """Read CSV, Parquet, Excel, JSON Lines or Feather files, folders or patterns of them, or data frames.

    Args:
        nodes: one row per node. Its other columns become features. Several tables are appended, or joined by id.
            A mapping gives each type of node its table.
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
        types: columns mapped to the type of their ids. Each type has ids of its own, written like "user:7".
        separator, decimal_comma, encoding: how text files write cells, numbers and characters.
        quoting: "backslash" if text files write a quote in a cell as \\", or "none" if quotes are ordinary text.
        missing: further values that stand for none, each as VALUE or COL=VALUE.
        date_format: columns mapped to how their dates are written, such as "%d/%m/%y", "excel" or "seconds".
        as_of: the day from which ages count. By default it is the end of the dated edges.
        like: a model whose training tables these are read like, so that no other option is needed.

    Returns:
        The graph, with a summary of what was understood.
    """
    texts = {"id": id, "label": label, "positive": positive, "negative": negative, "source": source, "target": target}
    texts |= {"relation": relation, "weight": weight, "encoding": encoding, "separator": _separator(separator)}
    texts |= {
        "quoting": _quoting(quoting),
        "as_of": as_of.isoformat().removesuffix("T00:00:00") if isinstance(as_of, date) else as_of,
    }
    lists = {"link_by": link_by, "ignore": ignore, "category": category, "time": time, "missing": missing}
    flags = {"unlabelled_as_normal": unlabelled_as_normal, "directed": directed}
    given: dict[str, Any] = {name: str(value) for name, value in texts.items() if value is not None}
    given |= {name: _listed(value) for name, value in lists.items() if value is not None}
    given |= {name: True for name, value in flags.items() if value}
    given |= {} if decimal_comma is None else {"decimal_comma": bool(decimal_comma)}
    given |= {"date_format": _formats(date_format)} if date_format else {}
    given |= {"types": _pairs(types, "--type", "COL=TYPE")} if types else {}
    nodes, labels = named_sources(nodes), [source for _, source in named_sources(labels)]
    for kind in (*dict(given.get("types", ())).values(), *(kind for kind, _ in nodes if kind is not None)):
        require_type_name(kind)
    edges, trained = named_sources(edges), None if like is None else _spec_of(like)
    if not (nodes or edges):
        raise InputError("Give a table of nodes (--nodes), of edges (--edges), or both.")
    if directed and not edges and like is None:
        raise InputError("--directed needs --edges.")
    later = trained and parsing.later_spec(trained, given)
    options = later.options if later else Options(**given)

    steps = len(nodes) + len(edges) + len(labels) + 3
    with progress_bar("Tables", steps, progress) as advance, database() as db:
        sources = parsing.open_sources(db, nodes, edges, labels, options, trained, advance)
        advance("matching ids")
        if trained and later:
            tables = _later_tables(sources, later, trained, advance)
        else:
            tables = _training_tables(sources, parsing.infer(sources, options), advance)
    tables.summary.facts.insert(0, repr(tables.graph))
    for warning in tables.summary.warnings:
        # One more level belongs to `default_modes`.
        warnings.warn(printable([warning]), TableWarning, stacklevel=3)
    return tables


def _later_tables(sources: Sources, spec: TableSpec, trained: TableSpec, advance: Callable[[str], None]) -> Tables:
    links, summary = parsing.read_links(sources, spec), sources.db.summary
    require_known_kinds(sources, spec, links, is_later=True)
    advance("encoding columns")
    records = parsing.read_columns(sources, spec, links)
    advance("building the graph")
    graph, spec = _graph(records, spec, trained, sources.db)
    summary.warnings += drift_warnings(trained, spec, records)
    return Tables(graph, summary)


def _training_tables(sources: Sources, spec: TableSpec, advance: Callable[[str], None]) -> Tables:
    links, summary, options, timeline = parsing.read_links(sources, spec), sources.db.summary, spec.options, None
    require_training_labels(sources, options, links.ids, links.labels)
    require_known_kinds(sources, spec, links)
    spec = with_labelled_types(spec, links)
    if options.time:
        when = read_times(sources, spec, links)
        timeline = split_by_time(when, with_normal_labels(links, spec), options.unlabelled_as_normal, summary)
    advance("encoding columns")
    past = timeline.nodes[: links.num_listed] if timeline else np.ones(links.num_listed, bool)
    spec = parsing.with_categories(spec, sources.nodes, past) if sources.nodes else spec
    records = parsing.read_columns(sources, spec, links)
    for column in spec.columns:
        if timeline and column.is_time and (records.columns[column.name][past] > timeline.end).any():
            summary.warnings.append(
                f"past nodes have later dates in {column.name!r}. Unless they were known in advance, use --ignore."
            )
    advance("building the graph")
    graph, spec = _graph(records, spec, None, sources.db)
    earlier = (_past_graph(records, spec, timeline, sources.db), timeline.past_split) if timeline else None
    summary.leaks = find_leaks(earlier[0] if earlier else graph)
    summary.warnings += leak_warnings(summary.leaks)
    return Tables(graph, summary, timeline.split if timeline else None, earlier)


def _graph(records: Records, spec: TableSpec, trained: TableSpec | None, db: Database) -> tuple[Graph, TableSpec]:
    db.drop_tables()
    graph = assemble(with_normal_labels(records, spec), spec, trained, db)
    spec, by_day = graph.spec or spec, dict[str, list[str]]()
    for age in spec.ages:
        if age.count and age.name.endswith(IN_DAYS):
            by_day.setdefault(shown(age.day), []).append(age.name.removesuffix(IN_DAYS))
    db.summary.facts += [f"Ages count from {day}: {listed(names, 4)}" for day, names in by_day.items()]
    for age in [age for age in clocks(spec) if age.day == age.end < age.last and not spec.options.as_of][:1]:
        db.summary.warnings.append(
            f"a few dates behind {age.name!r}, up to {shown(age.last)}, lie long after the rest, so ages count from "
            f"{shown(age.day)}. If the tables describe another day, give it with --as-of."
        )
    return graph, spec


def _past_graph(records: Records, whole: TableSpec, timeline: Timeline, db: Database) -> Graph:
    """As it was when validation ended, with the labels of training and validation alone."""
    known = timeline.parts[0] | timeline.parts[1]
    if (labels := with_normal_labels(records, whole).labels) is not None:
        records = replace(records, labels=np.where(known, labels, -1))
    undated = replace(whole, options=replace(whole.options, as_of=None))
    graph = assemble(records.keep(timeline.nodes, timeline.edges), undated, None, db)
    if graph.spec is None or (any(age.of_edges for age in clocks(whole)) and not whole.options.as_of):
        return graph
    # The model must know the whole tables again, since their edges do not tell their day.
    pairs = zip(graph.spec.ages, (with_days(whole, graph.spec) if whole.options.as_of else whole).ages, strict=True)
    ages = tuple(replace(age, also=((full.digest or "", full.day),)) for age, full in pairs)
    return graph.with_spec(replace(graph.spec, ages=ages))


def _spec_of(model: Detector) -> TableSpec:
    if not hasattr(model, "schema_"):
        raise InputError("like must be a fitted detector.")
    if model.schema_.spec is None:
        raise InputError("This model was not trained on tables. Give it a graph like the one it was trained on.")
    return model.schema_.spec


def _separator(given: str | None) -> str | None:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(given or "", given)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"--separator takes one character, `tab` or `space`; got {given!r}.")
    return separator


def _quoting(given: str | None) -> str | None:
    if given not in QUOTINGS:
        raise InputError(f"--quoting takes `backslash` or `none`; got {given!r}.")
    return given


def _pairs(given: Any, option: str, form: str) -> tuple[tuple[str, str], ...]:
    pairs = given.items() if isinstance(given, Mapping) else [each.rpartition("=")[::2] for each in _listed(given)]
    if not all(name != "" and value for name, value in pairs):
        raise InputError(f"{option} takes {form}, got {given!r}.")
    return tuple((str(name), str(value)) for name, value in pairs)


def _formats(given: Any) -> tuple[tuple[str, str], ...]:
    for _, form in (pairs := _pairs(given, "--date-format", "COL=FORMAT")):
        if "%" not in form and form not in (NUMBER, *AS_NUMBERS):
            raise InputError(
                f"--date-format takes COL=FORMAT, such as opened=%d/%m/%Y; got {form!r}. A format may also be "
                f"{', '.join(AS_NUMBERS)}, or {NUMBER} for a column that holds no dates."
            )
    return pairs


def _listed(names: Any) -> tuple[str, ...]:
    return (str(names),) if isinstance(names, str | int | float) else tuple(dict.fromkeys(map(str, names)))
