"""From tables, a file or a graph to a store."""

import os
import re
from typing import Any

from gadkit.errors import InputError
from gadkit.graph import Graph
from gadkit.io.datasets import load
from gadkit.io.store import draft_of_store, open_store, write_store
from gadkit.io.tables.database import out_of_core
from gadkit.tables.reading import Tables, read_tables
from gadkit.torch_state import default_modes

DEFAULT_MEMORY = "2GB"
_LEAST_MEGABYTES, _MOST_MEGABYTES = 200, 10**9


@default_modes()
def prepare(
    data: Graph | str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str],
    memory: str = DEFAULT_MEMORY,
    **tables: Any,
) -> Tables:
    """Write a store to the folder `out`, and return it opened, with what was understood of the data.

    Args:
        data: a graph, or anything that `load` takes, which is read into memory first.
        memory: the most that DuckDB may hold while it reads and sorts tables, such as "500MB" or "8GB".
        tables: instead of `data`, the arguments of `read_tables`. Their rows stay on disk, beside `out`.
    """
    megabytes = _megabytes(memory)
    if (data is None) == (not tables):
        raise InputError("Give either a graph, a file or a data set's name, or tables with nodes= and edges=.")
    if tables.get("time") and not tables.get("like"):
        raise InputError("A store cannot hold a split by time. Only `gadkit fit` on tables splits by --time.")
    with draft_of_store(out) as draft:
        if data is None:
            with out_of_core(draft, megabytes):
                read = read_tables(**tables)
        else:
            read = Tables.of(data if isinstance(data, Graph) else load(data))
        write_store(read.graph, draft)
    return Tables(open_store(out), read.summary)


def _megabytes(memory: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([MGT])(I?B)?", str(memory).strip().upper())
    megabytes = int(float(match[1]) * 1000 ** "MGT".index(match[2])) if match else 0
    if not _LEAST_MEGABYTES <= megabytes <= _MOST_MEGABYTES:
        raise InputError(f"The memory limit must be from {_LEAST_MEGABYTES}MB to 1000TB, such as 4GB; got {memory!r}.")
    return megabytes
