"""What training tables hold, as a spec. Later tables are read by that spec, and nothing is inferred from them."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.table_spec import EMPTY, NUMBER, TEXT, ColumnSpec, EdgeSpec, Options, TableSpec
from gadkit.io.tables.columns import describe
from gadkit.io.tables.keys import commonest_values, learn_categories, learn_key
from gadkit.io.tables.kinds import infer_column
from gadkit.io.tables.labels import label_column, other_labels
from gadkit.io.tables.node_types import are_of_one_kind, kind_words, only, stated_type, type_of
from gadkit.io.tables.opening import Sources
from gadkit.io.tables.roles import find_ends, looks_like_label, named_as_source, others, present
from gadkit.io.tables.table import Table, folded

MOST_RELATIONS = 64
_FRAME_INDEX = re.compile(r"(.*: )?(Unnamed: 0|__index_level_0__)")
# Options that decide what the features and relations mean, so that later tables cannot change them.
_FIXED = ("link_by", "ignore", "category", "time", "relation", "weight", "directed", "types")


def infer(sources: Sources, options: Options) -> TableSpec:
    """Everything but the categories, which `with_categories` adds."""
    nodes, (labelled, label) = sources.nodes, label_column(sources, options)
    if nodes:
        options = replace(
            options,
            id=options.id if sources.typed else sources.id,
            link_by=tuple(nodes.column(name).name for name in options.link_by),
        )
    edges = tuple(_edge_spec(name, sources, options) for name in sources.edges)
    if labelled is None and (options.positive or options.negative or options.unlabelled_as_normal):
        raise InputError("--positive, --negative and --unlabelled-as-normal need --label or --labels.")
    normal = other_labels(labelled, label, options) if labelled and label else ()
    if sources.labels and sources.labels.has_header and label:
        options = replace(options, label=label)
    types = tuple(sorted({*sources.id_columns, *(kind for own in edges for kind in own.types if kind)}))
    for kind in sorted(set(sources.id_columns) - {kind for own in edges for kind in own.types}):
        if edges and not options.link_by:
            raise InputError(
                f"A node table has the type {kind!r}, but no end of an edge has. Give one that type with --type "
                f"COL={kind}, or the table another with --nodes TYPE=FILE."
            )
    spec = TableSpec(options, edges=edges, other_labels=normal, types=types, listed_types=tuple(sources.id_columns))
    if nodes is None:
        return spec
    taken = [sources.id, *options.link_by, *options.time, label if labelled is nodes else None]
    keys = tuple(learn_key(nodes.blanked(name, options.missing), name) for name in options.link_by)
    return replace(spec, columns=_columns(nodes, options, taken, may_hold_label=labelled is not nodes), keys=keys)


def with_categories(spec: TableSpec, nodes: Table, past: np.ndarray) -> TableSpec:
    """With the categories of the node table's rows in the mask `past`. Columns of unique text are left out."""
    learned = (
        learn_categories(nodes.blanked(own.name, spec.options.missing), own, past) if own.kind == TEXT else own
        for own in spec.columns
    )
    return replace(spec, columns=tuple(filter(None, learned)))


def later_spec(trained: TableSpec, given: dict[str, Any]) -> TableSpec:
    """With the options given for later tables, which may name their ids and spell their labels differently."""
    of_edges = (column for own in trained.edges for column in own.columns)
    features = {folded(column.name): column for column in (*trained.columns, *of_edges)}
    # That two ends are of one kind is what a model without types takes for granted.
    is_one_kind = not trained.types and len({kind for _, kind in given.get("types", ())}) == 1
    for name in (given.keys() & _FIXED) - ({"types"} if is_one_kind else set()):
        stored = getattr(trained.options, name)
        new = _folded_all(given[name]) - _folded_all(stored)
        # A column that is no feature is ignored anyway.
        if new & features.keys() if name == "ignore" else new:
            was = f"with {stored!r}" if stored else "without it"
            raise InputError(
                f"Leave out --{name.replace('_', '-').removesuffix('s')}, or fit again: the model was trained {was}."
            )
    for name, form in given.get("date_format", ()):
        if (known := features.get(folded(name))) and known.is_time == (form == NUMBER):
            raise InputError(f"Leave out --date-format {name}={form}, or fit again: {name!r} held {describe(known)}.")
    # Most encodings accept any bytes, so a remembered one would garble UTF-8 without an error.
    changes: dict[str, Any] = dict.fromkeys(("encoding", "separator", "quoting", "as_of"))
    changes |= {name: value for name, value in given.items() if name not in _FIXED}
    changes["types"] = tuple(dict.fromkeys(trained.options.types + given.get("types", ())))
    changes["missing"] = tuple(dict.fromkeys(trained.options.missing + given.get("missing", ())))
    changes["date_format"] = tuple(dict.fromkeys(given.get("date_format", ()) + trained.options.date_format))
    if changes.get("positive", trained.options.positive) != trained.options.positive:
        trained, changes = replace(trained, other_labels=()), {"negative": None} | changes
    return replace(trained, options=replace(trained.options, **changes))


def _folded_all(value: Any) -> set[str]:
    return {folded(str(item)) for item in (value if isinstance(value, tuple) else [value])}


def _columns(table: Table, options: Options, taken: list[str | None], may_hold_label: bool) -> tuple[ColumnSpec, ...]:
    """Those that have no other role and are not left out."""
    columns = []
    for name in present(table, options.ignore):
        table.assign("ignored", name)
    for name in others(table, [*taken, *options.ignore]):
        if _FRAME_INDEX.fullmatch(name):
            table.assign("left out as row numbers", name)
        elif name == table.find(options.label) or (may_hold_label and looks_like_label(table, name)):
            table.assign("left out as a label", name)
            table.warn(
                f"the column {name!r} of {table.title} looks like a label, so it is no feature. Labels of nodes are "
                "named with --label. If it is a feature, rename it."
            )
        elif name in present(table, options.category):
            columns.append(ColumnSpec(name, TEXT))
        else:
            columns.append(infer_column(table, name, options, name in present(table, options.time)))
    return tuple(columns)


def _edge_spec(name: str, sources: Sources, options: Options) -> EdgeSpec:
    table = sources.edges[name]
    relation, weight = table.find(options.relation), table.find(options.weight)
    taken = [relation, weight, *options.time, *options.ignore]
    source, target = find_ends(
        table, table.find(options.source), table.find(options.target), taken, dict(options.types)
    )
    if table.has_header and not (
        options.source or options.target or options.types or sources.nodes or named_as_source(source)
    ):
        table.warn(
            f"the first row of {table.title} ({source!r}, {target!r}) was taken for its header. If it is an edge, put "
            "the row source,target above it."
        )
    columns = _columns(table, options, [source, target, relation], may_hold_label=True)
    for column in columns:
        if column.kind in (TEXT, EMPTY):
            table.assign(f"left out as {column.kind}", column.name)
    relations = commonest_values(table, relation, MOST_RELATIONS + 1) if relation else []
    if len(relations) > MOST_RELATIONS:
        raise InputError(f"{table.title}, column {relation!r} names more than {MOST_RELATIONS} relations.")
    summarised = tuple(column for column in columns if column.kind not in (TEXT, EMPTY))
    spec = EdgeSpec(name, source, target, relation, weight, summarised, tuple(relations))
    if not sources.typed:
        return spec
    alike = are_of_one_kind(table, source, target) and not any(stated_type(end, options) for end in (source, target))
    default = only(sources.id_columns) if alike and not (kind_words(source) or kind_words(target)) else None
    return replace(
        spec, types=tuple(type_of(table, end, options, sources.id_columns, default) for end in (source, target))
    )
