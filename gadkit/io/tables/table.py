"""A table held in DuckDB. Its columns are called c0, c1, ... there, so users' names never enter a query."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gadkit.errors import InputError, unknown_name

# Beyond this, DuckDB works from the scratch folder and leaves the memory to the graph.
_LEAST_MEMORY_MB, _MEMORY_MB_PER_CORE = 2000, 250


class Database:
    def __init__(self, connection: Any, scratch: Path) -> None:
        self.connection, self.scratch, self._numbers = connection, scratch, count()

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self.connection.execute(query, parameters).fetchall()

    def arrays(self, query: str, *parameters: Any) -> list[np.ndarray]:
        return list(self.connection.execute(query, parameters).fetchnumpy().values())

    def new_name(self) -> str:
        return f"t{next(self._numbers)}"

    def store(self, query: str, *parameters: Any) -> str:
        """The name of a new table with the query's rows, whose `rowid` counts them from zero."""
        name = self.new_name()
        self.rows(f"CREATE TABLE {name} AS {query}", *parameters)
        return name

    def lookup(self, keys: Iterable[str]) -> str:
        return self.store("SELECT unnest(?::VARCHAR[]) AS key", list(keys))

    def view(self, frame: Any) -> str:
        name = self.new_name()
        self.connection.register(name, frame)
        return name


@contextmanager
def database() -> Iterator[Database]:
    import duckdb

    with tempfile.TemporaryDirectory(prefix="gadkit-") as scratch:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": scratch,
            "memory_limit": f"{max(_LEAST_MEMORY_MB, _MEMORY_MB_PER_CORE * (os.cpu_count() or 1))}MB",
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield Database(connection, Path(scratch))


def folded(name: str) -> str:
    """What is compared of a column's name."""
    return " ".join(name.split()).casefold()


def literals(values: Iterable[str]) -> str:
    """For this package's own constants. Users' values travel as parameters."""
    return ", ".join(f"'{value}'" for value in values)


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    type: str = "VARCHAR"


@dataclass(frozen=True)
class Table:
    """Besides its columns, it has `line`: each row's number in the file."""

    db: Database
    sql: str
    title: str
    columns: tuple[Column, ...]
    has_header: bool = True
    # Of a text file.
    separator: str = ""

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

    def values(self, expression: str, *parameters: Any) -> np.ndarray:
        return self.db.arrays(f"SELECT {expression} FROM {self.sql}", *parameters)[0]

    def positions(self, expression: str, lookup: str) -> np.ndarray:
        """(rows,) int32: the row of each value in `lookup`, a table with the column `key`; -1 if it is not there."""
        rows, found = self.db.arrays(
            f"SELECT t.rowid AS a, l.rowid::INTEGER AS b FROM {self.sql} t JOIN {lookup} l ON {expression} = l.key"
        )
        positions = np.full(self.num_rows, -1, np.int32)
        positions[rows] = found
        return positions

    def distinct(self, expression: str) -> str:
        """A lookup table of the distinct values, in order."""
        return self.db.store(f"SELECT DISTINCT {expression} AS key FROM {self.sql} WHERE key NOT NULL ORDER BY key")

    def without(self, rows: np.ndarray) -> "Table":
        marked = f"{self.sql} POSITIONAL JOIN {self.db.view({'dropped': rows})}"
        return replace(self, sql=self.db.store(f"SELECT * EXCLUDE (dropped) FROM {marked} WHERE NOT dropped"))

    def refuse(self, name: str, faulty: np.ndarray, problem: str) -> None:
        """Raise for the first row where `faulty` is true, if any."""
        if faulty.any():
            raise self.error(name, int(faulty.argmax()), problem)

    def error(self, name: str, row: int, problem: str) -> InputError:
        line, value = self.db.rows(f"SELECT line, {self.text(name)} FROM {self.sql} WHERE rowid = ?", row)[0]
        cell = "the empty cell" if value is None else repr(value[:80])
        return InputError(f"{self.title}, column {name!r}, row {line}: {cell} {problem}")
