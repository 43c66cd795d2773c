"""Questions about ends of edges that share ids. User 7 and item 7 must not merge, nor user 7 and friend 7 part."""

from itertools import combinations, permutations

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.table_spec import TableSpec
from gadkit.io.tables.edges import named_at_ends
from gadkit.io.tables.node_types import are_of_one_kind, stated_type
from gadkit.io.tables.numbers import GAPS
from gadkit.io.tables.opening import Sources
from gadkit.io.tables.records import Records
from gadkit.io.tables.roles import others
from gadkit.io.tables.table import Table, literals

# A table, one of its ends, and which nodes that names.
End = tuple[Table, str, np.ndarray]


def require_known_kinds(sources: Sources, spec: TableSpec, links: Records, is_later: bool = False) -> None:
    """Later tables are asked too, since those of training may have had no id in common by chance."""

    def is_settled(table: Table, left: str, right: str) -> bool:
        stated = all(stated_type(end, spec.options) for end in (left, right))
        return stated or are_of_one_kind(table, left, right) or bool(spec.types) or spec.format_1

    doubtful = []
    for own in (own for own in spec.edges if own.name in sources.edges):
        table, ends = sources.edges[own.name], (own.source, own.target)
        named = named_at_ends(links.edges[own.name].index, len(links.ids))
        if not is_settled(table, *ends):
            doubtful += [(table, end, nodes) for end, nodes in zip(ends, named, strict=True)]
        if (count := named.all(0).sum()) and not is_later:
            table.db.summary.facts.append(f"{count:,} ids of {table.title} appear as both {ends[0]} and {ends[1]}.")
    for (table, left, first), (other, right, second) in combinations(doubtful, 2):
        # Two tables may well call the rows of the node table by different names.
        start = 0 if table is other else links.num_listed
        if (both := first[start:] & second[start:]).any() and not is_settled(table, left, right):
            shared = f"{both.sum():,} ids, such as {links.ids[start + both.argmax()]!r},"
            raise _question(
                table, left, other, right, f"{shared} appear in both {left!r} and {right!r}", ("A", "B"), is_later
            )
    for pair in zip(doubtful[::2], doubtful[1::2], strict=True):
        _require_no_chance_matches(pair, links, is_later)
    if spec.types and not is_later:
        _require_implied_types_apart(sources, spec)
        _warn_of_third_ends(sources, spec)


def _require_no_chance_matches(pair: tuple[End, End], links: Records, is_later: bool) -> None:
    """If one end names the node table's rows, and only a few ids of the other do, those may be other things."""
    for (table, left, first), (_, right, second) in permutations(pair):
        usual, few = (nodes[: links.num_listed].sum() for nodes in (first, second))
        if 2 * usual > first.sum() and 0 < 2 * few < second.sum():
            shared = f"{few:,} ids of {right!r}, such as {links.ids[second.argmax()]!r}, are in the node table"
            raise _question(table, left, table, right, f"{shared}, like those of {left!r}", ("A", "B"), is_later)


def _warn_of_third_ends(sources: Sources, spec: TableSpec) -> None:
    for own in spec.edges:
        table = sources.edges[own.name]
        for name in others(table, [own.source, own.target, *spec.options.ignore]):
            if stated_type(name, spec.options):
                table.warn(
                    f"{name!r} has a type, but links nothing: a row of {table.title} has only two ends. To link it, "
                    f"give {own.source!r} and {name!r} as an edge table of their own."
                )


def _require_implied_types_apart(sources: Sources, spec: TableSpec) -> None:
    """Nothing but the name of a column, such as friend_id, speaks for such a type."""
    stated = set(dict(spec.options.types).values())
    ends = [
        (sources.edges[own.name], end, kind)
        for own in spec.edges
        for end, kind in zip((own.source, own.target), own.types, strict=True)
    ]
    for (table, left, known), (other, right, kind) in permutations(ends, 2):
        # Of only two ends, one is given a type to set it apart.
        if kind in (known, *stated, *spec.listed_types) or (len(ends) == 2 and known in stated):
            continue
        own, theirs = table.text(left), f"SELECT {other.text(right)} FROM {other.sql}"
        shared = f"SELECT {own} AS id FROM {table.sql} WHERE id IN ({theirs}) AND lower(id) NOT IN ({literals(GAPS)})"
        if (example := table.db.rows(f"SELECT min(id) FROM ({shared})")[0][0]) is not None:
            finding = f"ids such as {example!r} appear in both {left!r} and {right!r}"
            raise _question(table, left, other, right, finding, (known, kind), False)


def _question(
    table: Table, left: str, other: Table, right: str, finding: str, types: tuple[str, str], is_later: bool
) -> InputError:
    where = table.title if table is other else f"{table.title} and {other.title}"
    apart, alike = (f"--type {left}={types[0]} --type {right}={kind}" for kind in types[::-1])
    return InputError(
        f"{where}: {finding}. If these are different kinds of node, "
        f"{'fit again with' if is_later else 'give'} {apart}, with names of your choice. If they are one kind, give "
        f"both the same type: {alike}. In Python, this is types={{COL: TYPE}}."
    )
