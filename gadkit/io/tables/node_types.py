"""Several kinds of node, such as users and items. Each has its own ids, written `user:7`, and its own columns."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from gadkit.errors import InputError
from gadkit.graph.table_spec import Options
from gadkit.io.tables.combining import appended
from gadkit.io.tables.ids import refuse_totals, require_distinct
from gadkit.io.tables.kinds import words_of
from gadkit.io.tables.roles import find_id, is_directional, looks_like_label, others
from gadkit.io.tables.table import Column, Table, folded

# What tells apart two ends of one kind, as in user_a and user_b.
_ENDS = re.compile(r"\d+|[abijuvxy]|left|right|first|second|other|start|end|head|tail|parent|child|id")
# What only says that a column identifies something.
_IDENTIFIERS = re.compile(r"uuid|key|no|nr|num|number|code|name|ref|node|column")


def kind_words(name: str) -> list[str]:
    """The words of a column's name that say what its ids stand for: `from_card_no` has only "card"."""
    return [word for word in _without_end(name) if not _IDENTIFIERS.fullmatch(word)]


def _without_end(name: str) -> list[str]:
    words = re.findall(r"\d+|[^\d ]+", " ".join(words_of(name)))
    return [word for word in words if not (_ENDS.fullmatch(word) or is_directional(word))]


def are_of_one_kind(table: Table, source: str, target: str) -> bool:
    """Whether the names of an edge table's ends show that they share their ids."""
    left, right = set(_without_end(source)), set(_without_end(target))
    by_roles = is_directional(source) and is_directional(target) and (left <= right or right <= left)
    return left == right or by_roles or not table.has_header


def only(types: Collection[str]) -> str | None:
    return next(iter(types)) if len(types) == 1 else None


def id_column(table: Table, kind: str, options: Options) -> str:
    """Of a node table, whose type may be known."""
    taken, types = [options.label, *options.link_by, *options.ignore], [kind] if kind else dict(options.types).values()
    free = others(table, taken)
    stated = only([name for name in free if stated_type(name, options) in types])
    plain = only([name for name in free if folded(name) == "id"])
    alike = only([name for name in free if kind and words_of(name) in (words_of(kind), [*words_of(kind), "id"])])
    named = table.find(options.id) or (stated if kind else None) or plain or stated or alike
    return named or find_id(table, taken, f"--type COL={kind}" if kind else "--id")


def stated_type(name: str, options: Options) -> str | None:
    return next((kind for column, kind in options.types if folded(column) == folded(name)), None)


def type_of(table: Table, name: str, options: Options, known: Mapping[str, str], default: str | None = None) -> str:
    """The type of the ids in a column. `known` maps the types that have a node table to its column of ids."""
    words, types = kind_words(name), {*known, *dict(options.types).values()}
    for found in (
        [stated_type(name, options)],
        [kind for kind, column in known.items() if folded(column) == folded(name)],
        [kind for kind in types if words_of(kind) in (words, [word for word in words_of(name) if word != "id"])],
        # A referring_user is a user, but a user_device is not.
        [kind for kind in types if words_of(kind) == words[-len(words_of(kind)) :]],
        [default],
        ["_".join(words)],
    ):
        if len(found) == 1 and found[0]:
            return found[0]
    raise InputError(
        f"Of which type are the ids in the column {name!r} of {table.title}? Say so with --type {name}=TYPE, or for a "
        "node table with --nodes TYPE=FILE."
    )


def stacked(
    tables: dict[str, tuple[Table, str]], shared: Collection[str], trained: Collection[str]
) -> tuple[Table, str]:
    """One node table and its column of ids, from those of each type.

    With several types, a column is called after its type, unless it is a label or its folded name is `shared`. The
    columns that a model was `trained` with keep their names.
    """
    named: dict[str, dict[str, Column]] = {}
    for kind, (table, ids) in tables.items():
        require_distinct(table, ids)
        refuse_totals(table, ids)
        if len(tables) == 1:
            return table.typed(ids, kind), ids
        named[kind] = {"id": table.typed(ids, kind).column(ids)}
        for own in (column for column in table.columns if column.name != ids):
            is_shared = folded(own.name) in {*shared, *trained} or looks_like_label(table, own.name)
            is_shared &= folded(f"{kind}: {own.name}") not in trained
            named[kind][folded(own.name) if is_shared and folded(own.name) != "id" else f"{kind}: {own.name}"] = own
    types = {name: own.type for columns in named.values() for name, own in columns.items()}
    parts = []
    for kind, (table, _) in tables.items():
        columns = (
            replace(named[kind].get(name, Column(name, f"NULL::{of}", of)), name=name) for name, of in types.items()
        )
        parts.append(replace(table, columns=tuple(columns)))
    return appended(parts), "id"
