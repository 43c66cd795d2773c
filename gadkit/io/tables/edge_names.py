"""What each edge table is called, and which of the training tables a later one stands for."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gadkit.errors import InputError
from gadkit.io.tables.layout import EdgeLayout
from gadkit.io.tables.roles import present
from gadkit.io.tables.sources import is_path
from gadkit.io.tables.summary import Summary, listed
from gadkit.io.tables.table import Column, Table, folded

# A lone table is not called after its file, which has another name next time.
LONE = "edges"
_HOW_TO_NAME = "--edges NAME=FILE, or edges={NAME: table} in Python"


def named_sources(edges: Any) -> list[tuple[str | None, Any]]:
    """Each source, with its name if the caller gave one."""
    if isinstance(edges, Mapping):
        return [(str(name), source) for name, source in edges.items()]
    sources = edges if isinstance(edges, list | tuple) else [] if edges is None else [edges]
    return [source if isinstance(source, tuple) and len(source) == 2 else (None, source) for source in sources]


def append_namesakes(
    given: list[tuple[str | None, Any]], tables: list[Table], summary: Summary
) -> tuple[list[tuple[str | None, Any]], list[Table]]:
    """Tables that the caller gave the same name become one."""
    groups: dict[str | int, list[int]] = {}
    for at, (name, _) in enumerate(given):
        groups.setdefault(name or at, []).append(at)
    parts = [[tables[at] for at in group] for group in groups.values()]
    joined = [summary.add(_appended(own)) if len(own) > 1 else own[0] for own in parts]
    return [given[group[0]] for group in groups.values()], joined


def _appended(tables: list[Table]) -> Table:
    first = tables[0]
    for other in tables:
        if set(map(folded, other.names)) != set(map(folded, first.names)):
            raise InputError(f"{other.title} must have the same columns as {first.title}: {listed(first.names)}.")
    cells = [", ".join(f"{table.text(own.name)} AS {own.sql}" for own in first.columns) for table in tables]
    rows = " UNION ALL ".join(f"SELECT line, {own} FROM {table.sql}" for table, own in zip(tables, cells, strict=True))
    columns = tuple(Column(own.name, own.sql) for own in first.columns)
    title = " + ".join(table.title for table in tables)
    return replace(first, sql=first.db.store(rows), title=title, columns=columns)


def name_tables(given: list[tuple[str | None, Any]], tables: list[Table]) -> dict[str, Table]:
    names = [name or (LONE if len(given) == 1 else _stem(source, at)) for at, (name, source) in enumerate(given)]
    return _by_name(names, tables)


def match_tables(
    given: list[tuple[str | None, Any]], tables: list[Table], known: dict[str, EdgeLayout]
) -> dict[str, Table]:
    if tables and not known:
        raise InputError(f"The model was trained without edge tables, so it cannot use {tables[0].title}.")
    names = []
    for at, ((name, source), table) in enumerate(zip(given, tables, strict=True)):
        found = [name] if name else _candidates(_stem(source, at) if is_path(source) else "", table, known)
        if len(found) != 1 or found[0] not in known:
            raise InputError(
                f"The model was trained on the edge tables {listed(list(known))}. Say which of them {table.title} is "
                f"with {_HOW_TO_NAME}."
            )
        names.append(found[0])
    return _by_name(names, tables)


def _candidates(stem: str, table: Table, known: dict[str, EdgeLayout]) -> list[str]:
    def fits(name: str) -> bool:
        needed = [known[name].source, known[name].target, *known[name].kinds]
        return len(present(table, needed)) == len(needed)

    def named_alike(name: str) -> bool:
        return bool(_words(name)) and _words(name) <= _words(stem)

    # The order of the tables is no evidence: a swap would go unnoticed.
    tests: list[Callable[[str], bool]] = [lambda name: True, lambda name: name == stem, named_alike, fits]
    return next((found for test in tests if len(found := list(filter(test, known))) == 1), [])


def _by_name(names: list[str], tables: list[Table]) -> dict[str, Table]:
    if len(set(names)) < len(names):
        raise InputError(f"Two edge tables stand for {max(names, key=names.count)!r}. Name each with {_HOW_TO_NAME}.")
    return dict(sorted(zip(names, tables, strict=True), key=lambda pair: pair[0]))


def _stem(source: Any, position: int) -> str:
    return re.sub(r"(\.[a-zA-Z]\w*)+$", "", Path(source).name) if is_path(source) else f"{LONE} {position + 1}"


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.casefold()))
