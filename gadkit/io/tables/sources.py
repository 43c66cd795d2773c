"""One file or data frame as a table."""

import bz2
import glob
import gzip
import lzma
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any

import numpy as np

from gadkit.errors import InputError
from gadkit.io.tables.table import Column, Database, Table, cleaned, folded
from gadkit.io.tables.text import Hints, read_text

_NATIVE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|DATE|TIMESTAMP[\w ]*")


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def open_table(
    db: Database, source: Any, role: str, hints: Hints, encoding: str | None, trained_encoding: str | None
) -> Table:
    """Without its titles and blank rows."""
    import duckdb

    title = os.fspath(source) if is_path(source) else f"the {role} table"
    try:
        table = _from_file(db, title, hints, encoding) if is_path(source) else _from_frame(db, source, title)
    except (duckdb.Error, UnicodeError, EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = " ".join(re.split(r"Possible|The search space|LINE 1", str(error))[0].split())[:300]
        if isinstance(error, UnicodeError):
            example = f"which was {trained_encoding} in training" if trained_encoding else "such as cp1252 or utf-16"
            reason = f"it is not {encoding or 'UTF-8'} text. Give --encoding, {example}. ({reason})"
        elif not isinstance(error, duckdb.Error) and getattr(error, "errno", None) is None:
            reason = f"it is truncated or damaged. ({reason})"
        raise InputError(f"Cannot read {title}: {reason}") from error
    finally:
        db.delete_copies()
    names = [folded(name) for name in table.names]
    if len(set(names)) < len(names):
        raise InputError(f"{title} has two columns called {max(names, key=names.count)!r}. Rename one.")
    blank = " AND ".join(f"{column.sql} IS NULL" for column in table.columns)
    return table.without(table.values(blank)) if table.anywhere(blank) else table


def _from_file(db: Database, title: str, hints: Hints, encoding: str | None) -> Table:
    path = Path(title).expanduser().absolute()
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"There is no file at {title}.")
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".jsonl"):
        raise InputError(f"Cannot read {title}: save it as CSV, TSV or Parquet.")
    if suffix in (".parquet", ".pq"):
        return _from_typed(db, "read_parquet(?, hive_partitioning = false)", title, glob.escape(str(path)))
    if encoding or suffix in _UNPACKERS:
        path = _as_plain_utf8(path, db.new_copy(), encoding or "utf-8")
    return read_text(db, path, title, hints)


def _unzipped(path: Path, mode: str) -> IO[bytes]:
    members = [member for member in zipfile.Path(path).iterdir() if member.is_file()]
    if len(members) != 1:
        raise InputError(f"{path} must hold exactly one file, but holds {len(members)}.")
    return members[0].open("rb")


def _zstd(path: Path, mode: str) -> IO[bytes]:
    import pyarrow

    return pyarrow.input_stream(path, compression="zstd")


# Unlike DuckDB's own, these check that a file is whole.
_UNPACKERS: dict[str, Callable[[Path, str], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNPACKERS |= {".zip": _unzipped, ".zst": _zstd}


def _as_plain_utf8(path: Path, copy: Path, encoding: str) -> Path:
    with _UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as packed:
        try:
            text = TextIOWrapper(packed, encoding, newline="")
        except LookupError as error:
            raise InputError(f"--encoding {encoding} is unknown. Examples are cp1252, latin-1 and utf-16.") from error
        with copy.open("w", encoding="utf-8", newline="") as plain:
            shutil.copyfileobj(text, plain)
    return copy


def _from_frame(db: Database, frame: Any, title: str) -> Table:
    if hasattr(frame, "to_frame") and not hasattr(frame, "columns"):
        if getattr(getattr(frame, "index", None), "name", None) is None:
            raise InputError(f"A Series as {title} needs a named index of ids. Otherwise give a frame.")
        frame = frame.to_frame("label" if frame.name is None else frame.name)
    if not (hasattr(frame, "columns") or hasattr(frame, "__arrow_c_stream__")):
        raise InputError(f"Expected a file name or a pandas, polars or Arrow frame for {title}, got {type(frame)}.")
    index_names = getattr(getattr(frame, "index", None), "names", ())
    if any(name is not None and name not in frame.columns for name in index_names):
        frame = frame.reset_index()
    elif hasattr(frame, "iloc") and any(np.asarray(cells).strides[0] < 0 for _, cells in frame.iloc[:2].items()):
        # Before 2.0.1, DuckDB cannot read a reversed view.
        frame = frame.copy()
    table = _from_typed(db, db.view(frame), title)
    # pandas numbers the columns of a file that it read without a header.
    if table.names == [str(index) for index in range(len(table.names))]:
        columns = tuple(replace(column, name=f"column{int(column.name) + 1}") for column in table.columns)
        return replace(table, columns=columns, has_header=False)
    return table


def _from_typed(db: Database, scan: str, title: str, *parameters: Any) -> Table:
    columns, selected = [], []
    for index, (name, kind, *_) in enumerate(db.rows(f"DESCRIBE FROM {scan}", *parameters)):
        cell = f"#{index + 1}"
        if kind == "INTERVAL":
            cell, kind = f"epoch({cell}) / 86400", "DOUBLE"
        native = _NATIVE.fullmatch(kind)
        columns.append(Column(name.strip(), f"c{index}", kind if native else "VARCHAR"))
        selected.append(f"{cell if native else cleaned(f'{cell}::VARCHAR')} AS c{index}")
    return Table(db, db.store(f"SELECT {', '.join(selected)} FROM {scan}", *parameters), title, tuple(columns))
