"""A table held in DuckDB. Its columns are called c0, c1, ... there, so users' names never enter a query."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gadkit.errors import InputError, unknown_name
from gadkit.graph.mapped import ROW_BYTES, Scratch, spans
from gadkit.io.tables.summary import Summary

# Beyond this, DuckDB works from the scratch folder and leaves the memory to the graph.
_LEAST_MEMORY_MB, _MEMORY_MB_PER_CORE = 2000, 250

# The folder and the limit in megabytes, while rows are to stay on disk.
_out_of_core: ContextVar[tuple[Path, int] | None] = ContextVar("out_of_core", default=None)


@contextmanager
def out_of_core(folder: Path, megabytes: int) -> Iterator[None]:
    """Within it, whatever has a value per row of a table lies in nameless files of the folder."""
    token = _out_of_core.set((folder, megabytes))
    try:
        yield
    finally:
        _out_of_core.reset(token)


class Database:
    def __init__(self, connection: Any, scratch: Path, on_disk: bool) -> None:
        self.connection, self.scratch, self._numbers = connection, scratch, count()
        self.on_disk, self.space = on_disk, Scratch(scratch if on_disk else None)
        self.summary = Summary()

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self.connection.execute(query, parameters).fetchall()

    def arrays(self, query: str, *parameters: Any) -> list[np.ndarray]:
        return list(self.connection.execute(query, parameters).fetchnumpy().values())

    def new_name(self) -> str:
        return f"t{next(self._numbers)}"

    def new_copy(self) -> Path:
        """A place for a file's contents in another form, until `delete_copies`."""
        return self.scratch / f"copy-{self.new_name()}"

    def delete_copies(self) -> None:
        for path in self.scratch.glob("copy-*"):
            path.unlink()

    def store(self, query: str, *parameters: Any) -> str:
        """The name of a new table with the query's rows, whose `rowid` counts them from zero."""
        name = self.new_name()
        self.rows(f"CREATE TABLE {name} AS {query}", *parameters)
        return name

    def drop_tables(self) -> None:
        for (name,) in self.rows("SELECT table_name FROM duckdb_tables()"):
            self.rows(f"DROP TABLE {name}")

    def append(self, table: str, columns: dict[str, np.ndarray]) -> None:
        self.rows(f"INSERT INTO {table} FROM {(name := self.view(columns))}")
        self.connection.unregister(name)

    def in_runs(self, table: str, expression: str, *parameters: Any) -> Iterator[tuple[slice, np.ndarray]]:
        """The values of an expression over a stored table: on disk a bounded run at a time, and else all at once."""
        query, length = f"SELECT {expression} FROM {table}", self.rows(f"SELECT count(*) FROM {table}")[0][0]
        if not self.on_disk:
            yield slice(0, length), self.arrays(query, *parameters)[0]
        for run in spans(length, ROW_BYTES) if self.on_disk else ():
            yield run, self.arrays(f"{query} WHERE rowid >= {run.start} AND rowid < {run.stop}", *parameters)[0]

    def lookup(self, keys: Iterable[str]) -> str:
        return self.store("SELECT unnest(?::VARCHAR[]) AS key", list(keys))

    def view(self, frame: Any) -> str:
        name = self.new_name()
        self.connection.register(name, frame)
        return name


@contextmanager
def database() -> Iterator[Database]:
    import duckdb

    cores = os.cpu_count() or 1
    folder, megabytes = _out_of_core.get() or (None, max(_LEAST_MEMORY_MB, _MEMORY_MB_PER_CORE * cores))
    with tempfile.TemporaryDirectory(prefix="gadkit-", dir=folder) as scratch:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": scratch,
            "memory_limit": f"{megabytes}MB",
        }
        if folder:
            settings["threads"] = min(cores, max(1, megabytes // _MEMORY_MB_PER_CORE))
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield Database(connection, Path(scratch), on_disk=folder is not None)
            except RuntimeError as error:
                # This is how DuckDB reports Ctrl-C, while its other threads go on with the query.
                if str(error) != "Query interrupted":
                    raise
                connection.interrupt()
                raise KeyboardInterrupt from None
            except (duckdb.OutOfMemoryException, InputError) as error:
                if not isinstance(cause := error.__cause__ or error, duckdb.OutOfMemoryException):
                    raise
                remedy = "Raise --memory" if folder else "Make a store with `gadkit prepare --memory SIZE`"
                raise InputError(
                    f"DuckDB needs more than {megabytes} MB for these tables, or more disk. {remedy}. "
                    f"({str(cause).splitlines()[0][:200]})"
                ) from error


def folded(name: str) -> str:
    """What is compared of a column's name."""
    return " ".join(name.split()).casefold()


def literals(values: Iterable[str]) -> str:
    """For this package's own constants. Users' values travel as parameters."""
    return ", ".join(f"'{value}'" for value in values)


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

    def anywhere(self, condition: str, *parameters: Any) -> bool:
        return bool(self.db.rows(f"SELECT 1 FROM {self.sql} WHERE {condition} LIMIT 1", *parameters))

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

    def error(self, name: str, row: int, problem: str) -> InputError:
        line, value = self.db.rows(f"SELECT {self.line}, {self.text(name)} FROM {self.sql} WHERE rowid = ?", row)[0]
        cell = "the empty cell" if value is None else repr(value[:80])
        return InputError(f"{self.title}, column {name!r}, row {line}: {cell} {problem}")
