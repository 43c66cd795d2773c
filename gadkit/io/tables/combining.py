"""Several tables as one: those with the same columns are appended, and those with the same ids are joined."""

import re
from collections.abc import Callable
from dataclasses import replace

from gadkit.errors import InputError
from gadkit.io.tables.ids import require_distinct
from gadkit.io.tables.kinds import words_of
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import NUMERIC, PART_LINES, Column, Table, folded


def column_set(table: Table) -> frozenset[str]:
    return frozenset(map(folded, table.names))


def appended(tables: list[Table]) -> Table:
    first, db = tables[0], tables[0].db
    if len(tables) == 1:
        return first
    for other in tables:
        if column_set(other) != column_set(first):
            raise InputError(
                f"{other.title} must have the same columns as {first.title}, but only one of them has "
                f"{listed(sorted(column_set(other) ^ column_set(first)))}."
            )
    columns = tuple(Column(name, f"c{at}", _common_type(tables, name)) for at, name in enumerate(first.names))
    whole, parts = db.new_name(), list[str]()
    db.rows(f"CREATE TABLE {whole} (line BIGINT, {', '.join(f'{own.sql} {own.type}' for own in columns)})")
    for table in tables:
        cells = (table.text(own.name) if own.type == "VARCHAR" else table.column(own.name).sql for own in columns)
        line = f"{table.line} + {len(parts) * PART_LINES}"
        db.rows(f"INSERT INTO {whole} SELECT {line}, {', '.join(cells)} FROM {table.sql}; DROP TABLE {table.sql}")
        parts += table.parts or [table.title]
    separator = "," if all(table.separator == "," for table in tables) else ""
    return Table(db, whole, _title(tables), columns, "line", first.has_header, separator, tuple(parts))


def _common_type(tables: list[Table], name: str) -> str:
    """Numbers stay numbers, since the text 1.477 could mean a thousand times more."""
    types = {table.column(name).type for table in tables}
    if len(types) == 1:
        return types.pop()
    are_numbers = all(re.fullmatch(NUMERIC, each) for each in types)
    return "DOUBLE" if are_numbers and not any(table.is_long(table.column(name)) for table in tables) else "VARCHAR"


def combined(tables: list[Table], id_of: Callable[[Table], str]) -> Table:
    groups: dict[frozenset[str], list[Table]] = {}
    for table in tables:
        groups.setdefault(column_set(table), []).append(table)
    whole, *others = map(appended, groups.values())
    for other in others:
        whole = _joined(whole, id_of(whole), other, id_of(other))
    return whole


def _joined(left: Table, left_id: str, right: Table, right_id: str) -> Table:
    """Every id of either, those of `left` first."""
    neither = f"{left.title} and {right.title} can be neither appended nor joined: their columns differ, and"
    if shared := (column_set(left) - {folded(left_id)}) & column_set(right):
        raise InputError(
            f"{neither} both have {listed(sorted(shared))}. Give them the same columns, or share only ids."
        )
    kinds = [set(words_of(name)) - {"id"} for name in (left_id, right_id)]
    if all(kinds) and not kinds[0] & kinds[1]:
        raise InputError(
            f"{neither} {left_id!r} and {right_id!r} may name different kinds of node. If they do, give each table as "
            "--nodes TYPE=FILE. If not, give the two columns one name."
        )
    if len(left.columns) == 1 or len(right.columns) == 1:
        raise InputError(f"{neither} one has nothing but ids.")
    parts, sides, columns = list[str](), [], []
    for side, table, name in (("a", left, left_id), ("b", right, right_id)):
        require_distinct(table, name)
        cells = [f"{table.text(name)} AS {side}_id", f"rowid AS {side}_row"]
        for own in (column for column in table.columns if column.name != name):
            columns.append(replace(own, sql=side + own.sql, line=f"{side}{own.sql}_line"))
            line = f"{own.line or table.line} + {len(parts) * PART_LINES}"
            cells += [f"{own.sql} AS {columns[-1].sql}", f"{line} AS {columns[-1].line}"]
        sides.append(
            f"(SELECT {', '.join(cells)}, {table.line} + {len(parts) * PART_LINES} AS {side}_line FROM {table.sql})"
        )
        parts += table.parts or [table.title]
    stored = left.db.store(
        f"SELECT coalesce(a_id, b_id) AS c0, coalesce(a_line, b_line) AS line, * EXCLUDE (a_id, b_id, a_line, b_line, "
        f"a_row, b_row) FROM {sides[0]} FULL JOIN {sides[1]} ON a_id = b_id ORDER BY a_row NULLS LAST, b_row"
    )
    whole = Table(left.db, stored, _title([left, right]), (Column(left_id, "c0"), *columns), "line", parts=tuple(parts))
    if (common := left.num_rows + right.num_rows - whole.num_rows) < min(left.num_rows, right.num_rows) / 2:
        raise InputError(f"{neither} only {common:,} of their ids are the same.")
    return replace(whole, separator="," if left.separator == right.separator == "," else "")


def _title(tables: list[Table]) -> str:
    titles = [table.title for table in tables]
    return " + ".join(titles) if len(titles) <= 3 else f"{titles[0]} and {len(titles) - 1:,} more"
