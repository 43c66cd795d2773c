"""The DuckDB connection that holds the tables of one reading, and its scratch folder."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gadkit.errors import InputError
from gadkit.files import draft_folder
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


def limit_memory(connection: Any, megabytes: int) -> int:
    """To `megabytes`, or by the cores if that is 0. Never above DuckDB's default, which knows a container's limits."""
    default, cores = connection.execute("SELECT current_setting('memory_limit'), current_setting('threads')").fetchone()
    size, unit = default.split()
    most = int(float(size) * 1024 ** "bKMGTP".index(unit[0]) / 1e6)
    megabytes = min(most, megabytes or max(_LEAST_MEMORY_MB, _MEMORY_MB_PER_CORE * cores))
    threads = min(cores, max(1, megabytes // _MEMORY_MB_PER_CORE))
    connection.execute(f"SET memory_limit = '{megabytes}MB'; SET threads = {threads}")
    return megabytes


@contextmanager
def database() -> Iterator[Database]:
    import duckdb

    folder, megabytes = _out_of_core.get() or (None, 0)
    with draft_folder(Path(folder or tempfile.gettempdir(), "tables")) as scratch:
        settings = dict.fromkeys(("autoinstall_known_extensions", "autoload_known_extensions"), False)
        with duckdb.connect(
            config=settings | {"python_enable_replacements": False, "temp_directory": str(scratch)}
        ) as connection:
            megabytes = limit_memory(connection, megabytes)
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                yield Database(connection, scratch, on_disk=folder is not None)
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
