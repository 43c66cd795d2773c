"""What each edge table is called, and which of the training tables a later one stands for."""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from gadkit.errors import InputError
from gadkit.graph.table_spec import EdgeSpec
from gadkit.io.tables.combining import appended, column_set
from gadkit.io.tables.paths import files_of, is_path, require_once, without_sheet
from gadkit.io.tables.roles import present
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Table

# A lone table is not called after its file, which has another name next time.
LONE = "edges"
_HOW_TO_NAME = "--edges NAME=FILE, or edges={NAME: table} in Python"
_PERIOD = re.compile(
    r"\d{2,}([-_.T]?\d+)*|(?<![a-z])((part|chunk|batch|day|week|month|q)[-_ ]?\d+|(jan(uary)?|feb(ruary)?|mar(ch)?"
    r"|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?|nov(ember)?|dec(ember)?)(?![a-z]))",
    re.IGNORECASE,
)

# A file or frame, with its name if the caller gave one.
Named = tuple[str | None, Any]


def named_sources(edges: Any) -> list[Named]:
    if isinstance(edges, Mapping):
        return [(str(name), source) for name, given in edges.items() for _, source in named_sources(given)]
    sources = edges if isinstance(edges, list | tuple) else [] if edges is None else [edges]
    return [source if isinstance(source, tuple) and len(source) == 2 else (None, source) for source in sources]


def edge_tables(given: list[Named], tables: list[Table], known: tuple[EdgeSpec, ...] | None) -> dict[str, Table]:
    """By name, which is one of those `known` to a model if there is one. The parts of one table are appended."""
    if tables and known == ():
        raise InputError(f"The model was trained without edge tables, so it cannot use {tables[0].title}.")
    groups: dict[Hashable, list[int]] = {}
    for at, key in enumerate(_group_keys(given, tables, {own.name for own in known or ()})):
        groups.setdefault(key, []).append(at)
    named: dict[str, Table] = {}
    for at, group in enumerate(groups.values()):
        _require_parts([given[each] for each in group])
        (name, source), table = given[group[0]], appended([tables[each] for each in group]).counted()
        stem = _PERIOD.sub("", _stem(source)).strip("-_. ") if len(group) > 1 else _stem(source)
        if known is None:
            name = name or (LONE if len(groups) == 1 else stem or f"{LONE} {at + 1}")
        else:
            name = _matched(name, stem, table, {own.name: own for own in known})
        if named.setdefault(name, table) is not table:
            raise InputError(f"Two edge tables stand for {name!r}. Name each with {_HOW_TO_NAME}.")
    return dict(sorted(named.items()))


def _group_keys(given: list[Named], tables: list[Table], known: set[str]) -> list[Hashable]:
    """Equal for tables of one name, and for files with the same columns whose names differ only in a date or part."""
    stems = [_stem(source) for _, source in given]
    keys = [(_PERIOD.sub("#", stem), column_set(table)) for stem, table in zip(stems, tables, strict=True)]
    # Unless the model has them as tables of their own, or they are numbered like type_1 to type_11.
    trained = Counter(key for key, stem in set(zip(keys, stems, strict=True)) if stem in known)
    numbered = {re.sub(r"\d", "#", pattern) for pattern, _ in keys if re.search(r"\d", pattern)}
    return [
        name or (key if stem and trained[key] < 2 and key[0] not in numbered else at)
        for at, ((name, _), stem, key) in enumerate(zip(given, stems, keys, strict=True))
    ]


def _require_parts(group: list[Named]) -> None:
    """Alike names in folders such as logins and payments do not show whether the files are of one relation."""
    names = [os.fspath(source) for _, source in group if is_path(source)]
    files, is_named = [files_of(name) for name in names], bool(group[0][0])
    for together in files if is_named else [chain.from_iterable(files)]:
        require_once(together)
    folders = {_PERIOD.sub("#", str(without_sheet(name)[0].resolve().parent)): name for name in names}
    if len(folders) > 1 and not is_named:
        raise InputError(
            f"Are {listed(list(folders.values()), 3)} one relation or several? Name each with {_HOW_TO_NAME}. Those "
            "of one name are appended."
        )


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
    """What a file, sheet, folder or pattern is called. Empty for a frame."""
    path, sheet = without_sheet(os.fspath(source)) if is_path(source) else (Path(), "")
    stems = (re.sub(r"(\.[a-zA-Z]\w*)+$", "", part) for part in reversed(path.parts))
    if is_path(source) and not path.exists():
        stems = (re.sub(r"[*?].*|\[.*", "", stem).strip("-_. ") for stem in stems)
    return sheet or next(filter(None, stems), "")


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.casefold()))
