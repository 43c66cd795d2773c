"""A table held in DuckDB. Its columns are called c0, c1, ... there, so users' names never enter a query."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gadkit.errors import InputError, unknown_name
from gadkit.io.tables.database import Database

# In a table of several files, a row's line is its file's number times this, plus its number in that file.
PART_LINES = 1 << 40
NUMERIC = r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)"


def folded(name: str) -> str:
    """What is compared of a column's name."""
    return " ".join(name.split()).casefold()


def literals(values: Iterable[str]) -> str:
    """SQL strings, in which any text stays text."""
    return ", ".join("'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'" for value in values)


def cleaned(cell: str) -> str:
    """SQL for text without outer spaces, and NULL if nothing else is left."""
    # Looking for a space first is several times quicker than trimming every cell.
    trimmed = f"CASE WHEN {cell} LIKE ' %' OR {cell} LIKE '% ' THEN nullif(trim({cell}), '')"
    return f"{trimmed} WHEN {cell} != '' THEN {cell} END"


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    type: str = "VARCHAR"
    # In place of its table's, where tables were joined.
    line: str = ""


@dataclass(frozen=True)
class Table:
    db: Database
    sql: str
    title: str
    columns: tuple[Column, ...]
    # SQL for each row's number in the file.
    line: str = "rowid + 1"
    has_header: bool = True
    # Of a text file.
    separator: str = ""
    # The titles of its files, if it has several.
    parts: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {folded(column.name): column for column in self.columns}

    @property
    def num_rows(self) -> int:
        return self.db.rows(f"SELECT count(*) FROM {self.sql}")[0][0]

    def find(self, name: str | None) -> str | None:
        """This table's spelling of a column's name, if it has the column."""
        column = None if name is None else self._by_name.get(folded(name))
        return None if column is None else column.name

    def column(self, name: str, remedy: str = "") -> Column:
        if folded(name) not in self._by_name:
            if remedy:
                raise InputError(
                    f"{self.title} lacks the column {name!r}. {remedy} It has {', '.join(self.names[:40])}."
                )
            raise unknown_name(f"column of {self.title}:", name, self.names)
        return self._by_name[folded(name)]

    def text(self, name: str) -> str:
        """SQL for the column as text."""
        column = self.column(name)
        if column.type in ("FLOAT", "DOUBLE"):
            # One gap makes pandas turn the id 7 into 7.0.
            return f"nullif(regexp_replace({column.sql}::VARCHAR, '\\.0$', ''), 'nan')"
        return column.sql if column.type == "VARCHAR" else f"{column.sql}::VARCHAR"

    def missing_in(self, name: str, missing: Iterable[str]) -> list[str]:
        """Of the values of --missing, each VALUE or COL=VALUE, those for this column, in lower case."""
        pairs = ((each, *each.split("=", 1)) for each in missing)
        return [pair[-1].strip().lower() for pair in pairs if len(pair) < 3 or folded(pair[1]) == folded(name)]

    def blanked(self, name: str, missing: Iterable[str]) -> "Table":
        """With NULL in the column where --missing says so."""
        column, values = self.column(name), self.missing_in(name, missing)
        if not values:
            return self
        conditions = [f"lower({self.text(name)}) IN ({literals(values)})"]
        for value in values:
            with suppress(ValueError):
                conditions.append(f"TRY_CAST({column.sql} AS DOUBLE) = '{float(value)}'::DOUBLE")
        blank = replace(column, sql=f"(CASE WHEN {' OR '.join(conditions)} THEN NULL ELSE {column.sql} END)")
        return replace(self, columns=tuple(blank if each is column else each for each in self.columns))

    def typed(self, name: str, kind: str) -> "Table":
        """With the type, if there is one, before each id of the column."""
        return self.rewritten(name, f"({literals([kind + ':'])} || {self.text(name)})") if kind else self

    def rewritten(self, name: str, text: str) -> "Table":
        """With other SQL for the column's text."""
        old = self.column(name)
        return replace(self, columns=tuple(Column(old.name, text) if each is old else each for each in self.columns))

    def fill(self, out: np.ndarray, expression: str, source: str | None = None) -> int | None:
        """Writes each row's value to `out`, or gives the first row where it is NULL. `source` has the same rows."""
        for run, values in self.db.in_runs(source or self.sql, expression):
            if np.ma.is_masked(values):
                return run.start + int(np.ma.getmaskarray(values).argmax())
            out[run] = values
        return None

    def values(self, expression: str, *parameters: Any) -> np.ndarray:
        return self.db.arrays(f"SELECT {expression} FROM {self.sql}", *parameters)[0]

    def anywhere(self, condition: str, *parameters: Any) -> bool:
        return bool(self.db.rows(f"SELECT 1 FROM {self.sql} WHERE {condition} LIMIT 1", *parameters))

    def is_long(self, column: Column) -> bool:
        """Whether a column has numbers whose last digits a DOUBLE loses."""
        return self.anywhere(f"abs({column.sql}::DOUBLE) BETWEEN {2**53} AND 1e300")

    def positions(self, expression: str, lookup: str, out: np.ndarray | None = None) -> np.ndarray:
        """(rows,) int32: the row of each value in `lookup`, a table with the column `key`; -1 if it is not there."""
        positions = self.db.space.empty(np.int32, self.num_rows) if out is None else out
        if self.db.on_disk:
            joined = f"{self.sql} t LEFT JOIN {lookup} l ON {expression} = l.key"
            ordered = self.db.store(f"SELECT coalesce(l.rowid, -1)::INTEGER AS place FROM {joined} ORDER BY t.rowid")
            for run, found in self.db.in_runs(ordered, "place"):
                positions[run] = found
            self.db.rows(f"DROP TABLE {ordered}")
            return positions
        rows, found = self.db.arrays(
            f"SELECT t.rowid AS a, l.rowid::INTEGER AS b FROM {self.sql} t JOIN {lookup} l ON {expression} = l.key"
        )
        positions[:] = -1
        positions[rows] = found
        return positions

    def distinct(self, expression: str) -> str:
        """A lookup table of the distinct values, in order."""
        return self.db.store(f"SELECT DISTINCT {expression} AS key FROM {self.sql} WHERE key NOT NULL ORDER BY key")

    def distinct_values(self, name: str, most: int) -> list[str]:
        return [value for (value,) in self.db.rows(f"FROM {self.distinct(self.text(name))} LIMIT {most}")]

    def without(self, rows: np.ndarray) -> "Table":
        cells = f"SELECT {self.line} AS line, {', '.join(column.sql for column in self.columns)} FROM {self.sql}"
        marked = f"({cells}) POSITIONAL JOIN {self.db.view({'dropped': rows})}"
        kept = self.db.store(f"SELECT * EXCLUDE (dropped) FROM {marked} WHERE NOT dropped")
        self.db.rows(f"DROP TABLE {self.sql}")
        return replace(self, sql=kept, line="line")

    def counted(self) -> "Table":
        """Entered in the summary, under a title that no earlier table has."""
        rows = self.db.summary.rows
        title = f"{self.title} ({len(rows) + 1})" if self.title in rows else self.title
        rows[title] = self.num_rows
        return replace(self, title=title)

    def assign(self, role: str, name: str) -> None:
        names = self.db.summary.roles.setdefault(self.title, {}).setdefault(role, [])
        if name not in names:
            names.append(name)

    def warn(self, warning: str) -> None:
        self.db.summary.warnings.append(warning)

    def refuse(self, name: str, faulty: np.ndarray, problem: str, first: int = 0) -> None:
        """Raise for the first row where `faulty`, which starts at row `first`, is true, if any."""
        if faulty.any():
            raise self.error(name, first + int(faulty.argmax()), problem)

    def cell(self, name: str, row: int) -> tuple[str, str | None]:
        """Where a cell lies, and its text."""
        lines = f"coalesce({self.column(name).line or self.line}, {self.line})"
        line, value = self.db.rows(f"SELECT {lines}, {self.text(name)} FROM {self.sql} WHERE rowid = ?", row)[0]
        return f"{(self.parts or [self.title])[line // PART_LINES]}, column {name!r}, row {line % PART_LINES}", value

    def error(self, name: str, row: int, problem: str) -> InputError:
        where, value = self.cell(name, row)
        return InputError(f"{where}: {'the empty cell' if value is None else repr(value[:80])} {problem}")
