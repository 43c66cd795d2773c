"""How tables were read. A graph, a store and a model keep it, so that later tables are read alike."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, get_args, get_origin, get_type_hints

NUMBER, TEXT, EMPTY, STEPS = "number", "text", "empty", "steps"


@dataclass(frozen=True)
class Options:
    """What the caller said. `gadkit.read_tables` describes each."""

    id: str | None = None
    label: str | None = None
    positive: str | None = None
    negative: str | None = None
    unlabelled_as_normal: bool = False
    source: str | None = None
    target: str | None = None
    relation: str | None = None
    weight: str | None = None
    directed: bool = False
    link_by: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    # Columns with the type of their ids.
    types: tuple[tuple[str, str], ...] = ()
    separator: str | None = None
    quoting: str | None = None
    missing: tuple[str, ...] = ()
    # Columns with their formats.
    date_format: tuple[tuple[str, str], ...] = ()
    decimal_comma: bool | None = None
    encoding: str | None = None
    as_of: str | None = None


@dataclass(frozen=True)
class ColumnSpec:
    name: str
    # `NUMBER`, `TEXT`, `EMPTY`, or a way to write times.
    kind: str
    # Of amounts, such as "$" or "%".
    unit: str = ""
    # Whether training had numbers like 1,200.50, which settle what a later 1,200 means.
    grouped: bool = False
    # The values of a key that stand for none.
    missing: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    # Whether only the commonest categories were kept.
    cut: bool = False
    # Whether values of a category or key that format 1 told apart count as one, or as missing.
    merged: bool = False

    @property
    def is_time(self) -> bool:
        return self.kind not in (NUMBER, TEXT, EMPTY)


@dataclass(frozen=True)
class EdgeSpec:
    name: str
    source: str
    target: str
    relation: str | None
    weight: str | None
    # Those that are summarised per node.
    columns: tuple[ColumnSpec, ...] = ()
    # The values of the relation column.
    relations: tuple[str, ...] = ()
    # Of the source and the target, if there are several types of node.
    types: tuple[str, ...] = ("", "")


@dataclass(frozen=True)
class Age:
    """A feature that counts back from `day`, and the dates behind it. All are in days since 1970, or in steps."""

    name: str
    of_edges: bool
    day: float
    count: int
    first: float
    last: float
    # The last but for stray ones, and the same as files of format 1 define it.
    end: float
    format_1_end: float
    # Of the dates, in any order. Format 1 has none.
    digest: str | None = None
    # The digest and day of further dates that training saw.
    also: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class TableSpec:
    options: Options
    # The node table's features, which are the graph's first columns.
    columns: tuple[ColumnSpec, ...] = ()
    keys: tuple[ColumnSpec, ...] = ()
    edges: tuple[EdgeSpec, ...] = ()
    # The labels that meant normal only because they were not `positive`.
    other_labels: tuple[str, ...] = ()
    # With several types of node: all of them, those with a node table, and those that had labels.
    types: tuple[str, ...] = ()
    listed_types: tuple[str, ...] = ()
    labelled_types: tuple[str, ...] = ()
    ages: tuple[Age, ...] = ()
    # What later tables are compared with, by column: its share of missing values, and the time that edges cover.
    missing_shares: tuple[tuple[str, float], ...] = ()
    spans: tuple[tuple[str, float], ...] = ()
    # Whether cells are read as they were for models of format 1, which keep their scores that way.
    format_1: bool = False

    @staticmethod
    def stored_in(description: Mapping[str, Any]) -> "TableSpec | None":
        """From a model's schema or a store's manifest, which hold it as `dataclasses.asdict` gives it."""
        if "origin" not in description:
            return description["spec"] and _built(TableSpec, description["spec"])
        origin = description["origin"]
        return _built(TableSpec, _from_format_1(origin, description["categories"])) if "kinds" in origin else None


def _built(kind: Any, value: Any) -> Any:
    if is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{name: _built(hints[name], each) for name, each in value.items()})  # type: ignore[operator]
    return tuple(_built(get_args(kind)[0], each) for each in value) if get_origin(kind) is tuple else value


def _from_format_1(origin: Mapping[str, Any], categories: Mapping[str, Any]) -> dict[str, Any]:
    def columns(kinds: Mapping[str, str]) -> list[dict[str, Any]]:
        return [
            {"name": name, "kind": kind}
            | ({"categories": categories.get(name, ()), "cut": name in origin["cut"]} if kind == TEXT else {})
            for name, kind in kinds.items()
        ]

    return {
        "options": {each.name: origin[each.name] for each in fields(Options) if each.name in origin},
        "columns": columns(origin["kinds"]),
        "keys": [{"name": name, "kind": TEXT} for name in origin["link_by"]],
        "edges": [
            {"name": name, "columns": columns(own["kinds"])} | {key: own[key] for key in own if key != "kinds"}
            for name, own in origin["edges"].items()
        ],
        "other_labels": origin["other_labels"],
        "ages": [
            {"name": name, "of_edges": name.rpartition(" (")[0] not in origin["kinds"], "count": origin["dated"][name]}
            | dict.fromkeys(("day", "first", "last", "end", "format_1_end"), day)
            for name, day in origin["ages"].items()
        ],
        "missing_shares": origin["gaps"].items(),
        "spans": origin["spans"].items(),
        "format_1": True,
    }
