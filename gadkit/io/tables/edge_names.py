"""What each edge table is called, and which of the training tables a later one stands for."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gadkit.errors import InputError
from gadkit.graph.table_spec import EdgeSpec
from gadkit.io.tables.roles import present
from gadkit.io.tables.sources import is_path
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Column, Table, folded

# A lone table is not called after its file, which has another name next time.
LONE = "edges"
_HOW_TO_NAME = "--edges NAME=FILE, or edges={NAME: table} in Python"

# A file or frame, with its name if the caller gave one.
Named = tuple[str | None, Any]


def named_sources(edges: Any) -> list[Named]:
    if isinstance(edges, Mapping):
        return [(str(name), source) for name, source in edges.items()]
    sources = edges if isinstance(edges, list | tuple) else [] if edges is None else [edges]
    return [source if isinstance(source, tuple) and len(source) == 2 else (None, source) for source in sources]


def edge_tables(given: list[Named], tables: list[Table], known: tuple[EdgeSpec, ...] | None) -> dict[str, Table]:
    """By name, which is one of those `known` to a model if there is one. Tables that were given one name become one."""
    if tables and known == ():
        raise InputError(f"The model was trained without edge tables, so it cannot use {tables[0].title}.")
    groups: dict[str | int, list[int]] = {}
    for at, (name, _) in enumerate(given):
        groups.setdefault(name or at, []).append(at)
    named = {}
    for at, group in enumerate(groups.values()):
        (name, source), parts = given[group[0]], [tables[each] for each in group]
        table = (_appended(parts) if len(parts) > 1 else parts[0]).counted()
        if known is None:
            name = name or (LONE if len(groups) == 1 else _stem(source) or f"{LONE} {at + 1}")
        else:
            name = _matched(name, _stem(source), table, {own.name: own for own in known})
        if named.setdefault(name, table) is not table:
            raise InputError(f"Two edge tables stand for {name!r}. Name each with {_HOW_TO_NAME}.")
    return dict(sorted(named.items()))


def _appended(tables: list[Table]) -> Table:
    first = tables[0]
    for other in tables:
        if set(map(folded, other.names)) != set(map(folded, first.names)):
            raise InputError(f"{other.title} must have the same columns as {first.title}: {listed(first.names)}.")
    cells = [", ".join(f"{table.text(own.name)} AS {own.sql}" for own in first.columns) for table in tables]
    rows = " UNION ALL ".join(
        f"SELECT {table.line} AS line, {own} FROM {table.sql}" for table, own in zip(tables, cells, strict=True)
    )
    columns = tuple(Column(own.name, own.sql) for own in first.columns)
    title = " + ".join(table.title for table in tables)
    return replace(first, sql=first.db.store(rows), title=title, columns=columns, line="line")


def _matched(given: str | None, stem: str, table: Table, known: dict[str, EdgeSpec]) -> str:
    def fits(name: str) -> bool:
        needed = [known[name].source, known[name].target, *(column.name for column in known[name].columns)]
        return len(present(table, needed)) == len(needed)

    def named_alike(name: str) -> bool:
        return bool(_words(name)) and _words(name) <= _words(stem)

    # The order of the tables is no evidence: a swap would go unnoticed.
    tests: list[Callable[[str], bool]] = [lambda name: True, lambda name: name == stem, named_alike, fits]
    for test in [lambda name: name == given] if given else tests:
        if len(found := list(filter(test, known))) == 1:
            return found[0]
    raise InputError(
        f"The model was trained on the edge tables {listed(list(known))}. Say which of them {table.title} is "
        f"with {_HOW_TO_NAME}."
    )


def _stem(source: Any) -> str:
    return re.sub(r"(\.[a-zA-Z]\w*)+$", "", Path(source).name) if is_path(source) else ""


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.casefold()))
