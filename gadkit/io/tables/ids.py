"""The nodes' ids: those of the node table in its order, then those that only edges name."""

import numpy as np

from gadkit.errors import InputError
from gadkit.io.tables.database import Database
from gadkit.io.tables.table import Table, literals

_TOTALS = "total", "totals", "grand total"
# How a spreadsheet saves a card number: 4.11111e+15.
ROUNDED = r"\d\.\d{1,5}e\+[1-9]\d"
_TRIMMINGS = r"^[\s\pZ]+|(\.0+)?[\s\pZ]*$"
_UNPADDED = "replace(replace(key, chr(9), ''), '\"', '')"


class Ids:
    def __init__(self, db: Database, nodes: Table | None, column: str) -> None:
        self.db, self.nodes = db, nodes
        if nodes is None:
            self.sql, self.num_listed = db.lookup([]), 0
            return
        self.num_listed = nodes.num_rows
        if not self.num_listed:
            raise InputError(f"{nodes.title} has no rows.")
        nodes.assign("id", column)
        require_distinct(nodes, column)
        text = nodes.text(column)
        self.sql = db.store(f"SELECT {text} AS key FROM {nodes.sql}")
        refuse_totals(nodes, column)

    def __len__(self) -> int:
        return self.db.rows(f"SELECT count(*) FROM {self.sql}")[0][0]

    def rows_of(self, table: Table, column: str, out: np.ndarray | None = None) -> np.ndarray:
        """The node of each cell, or -1."""
        return table.positions(table.text(column), self.sql, out)

    def extend(self, columns: list[tuple[Table, str]]) -> None:
        """Make nodes of the ids in these columns that are not nodes yet."""
        named = " UNION ALL ".join(f"SELECT {table.text(name)} AS key FROM {table.sql}" for table, name in columns)
        self.db.rows(
            f"INSERT INTO {self.sql} SELECT DISTINCT key FROM ({named}) ANTI JOIN {self.sql} USING (key) ORDER BY 1"
        )

    def damaged(self) -> tuple[int, str] | None:
        """An id that only edges name, and that stands for several or is one of two spellings, with its fault."""
        unlisted = f"FROM {self.sql} WHERE rowid >= {self.num_listed}"
        rounded = f"{unlisted} AND key LIKE '%+__' AND regexp_matches(lower(key), '(^|:){ROUNDED}$')"
        padded = f"{unlisted} AND (contains(key, chr(9)) OR contains(key, '\"'))"
        for (node,) in self.db.rows(f"SELECT rowid {rounded} LIMIT 1"):
            return node, "was rounded, as spreadsheets do, so different ids would merge. Export the column as text."
        # The second query holds every id in memory.
        if self.db.rows(f"{padded} LIMIT 1"):
            for (node,) in self.db.rows(
                f"SELECT rowid {padded} AND {_UNPADDED} IN (FROM {self.sql}) ORDER BY 1 LIMIT 1"
            ):
                return node, "differs from another id only by tabs or quotes. Write the ids alike."
        return None

    def near_misses(self) -> np.ndarray:
        """Marks the ids that only edges name, and that differ from a listed one only by case, white space or .0."""
        plain = f"SELECT rowid AS node, regexp_replace(lower(key), '{_TRIMMINGS}', '', 'g') AS plain FROM {self.sql}"
        (nodes,) = self.db.arrays(
            f"WITH ids AS ({plain}) SELECT node FROM ids WHERE node >= $1 "
            "AND plain IN (SELECT plain FROM ids WHERE node < $1)",
            self.num_listed,
        )
        return np.bincount(nodes, minlength=len(self)) > 0

    def count_unlisted(self, types: tuple[str, ...]) -> int:
        """The ids that only edges name: all of them, or those of these `types`."""
        own = f" AND split_part(key, ':', 1) IN ({literals(types)})" if types else ""
        return self.db.rows(f"SELECT count(*) FROM {self.sql} WHERE rowid >= {self.num_listed}{own}")[0][0]

    def text(self) -> np.ndarray:
        return np.concatenate([keys.astype(np.dtypes.StringDType()) for _, keys in self.db.in_runs(self.sql, "key")])


def mismatch(
    table: Table, column: str, unmatched: np.ndarray, failed: int, total: int, nodes: Table | None, example: str
) -> InputError:
    """The error for a table in which most ids fail to match those of `nodes`; `unmatched` marks their rows."""
    return table.error(
        column,
        int(unmatched.argmax()),
        f"is not in {nodes.title if nodes else 'the edges'}, whose ids look like {example!r}. Most ids do not match: "
        f"{failed:,} of {total:,}. Check the columns, and that both tables write ids alike.",
    )


def require_filled(table: Table, column: str) -> None:
    table.refuse(column, table.values(f"{table.text(column)} IS NULL"), "must hold an id.")


def refuse_totals(table: Table, column: str) -> None:
    if table.num_rows and (table.cell(column, table.num_rows - 1)[1] or "").lower() in _TOTALS:
        raise table.error(column, table.num_rows - 1, "looks like a row of totals. Delete it, or move it up.")


def require_distinct(table: Table, column: str) -> None:
    require_filled(table, column)
    repeats = f"SELECT min(rowid), max(rowid) FROM {table.sql} GROUP BY {table.text(column)} HAVING count(*) > 1"
    for rows in table.db.rows(f"{repeats} ORDER BY 1 LIMIT 1"):
        (first, value), (last, _) = (table.cell(column, row) for row in rows)
        earlier = first.replace(f"column {column!r}, ", "").removeprefix(f"{table.title}, ")
        raise InputError(f"{last}: the id {value!r} is repeated from {earlier}. The table must have one row per id.")
