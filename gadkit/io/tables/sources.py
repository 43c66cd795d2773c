"""A file, a folder or pattern of files, or a data frame as a table."""

import bz2
import csv
import glob
import gzip
import lzma
import os
import re
import shutil
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import IO, Any

import numpy as np

from gadkit.errors import InputError
from gadkit.graph.table_spec import Options
from gadkit.io.tables.combining import appended
from gadkit.io.tables.database import Database
from gadkit.io.tables.paths import FEATHER, JSON, PARQUET, WORKBOOKS, files_of, is_path, partition_of, without_sheet
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import NUMERIC, Column, Table, cleaned, folded, literals
from gadkit.io.tables.text import Hints, read_text

_NATIVE = re.compile(rf"{NUMERIC}|DATE|TIMESTAMP[\w ]*")


def open_table(
    db: Database, source: Any, role: str, hints: Hints, options: Options, trained_encoding: str | None
) -> Table:
    """Without titles and blank rows. The files of a folder or pattern are appended."""
    if not is_path(source):
        with _blaming(title := f"the {role} table", options.encoding, trained_encoding):
            return _checked(_from_frame(db, source, title))
    parts, name = [], os.fspath(source)
    for file in files_of(name):
        with _blaming(file, options.encoding, trained_encoding):
            parts.append(_with_columns(_checked(_from_file(db, file, hints, options)), partition_of(file, name)))
        db.delete_copies()
    if not parts:
        raise InputError(f"There is no file at {name}.")
    return parts[0] if len(parts) == 1 else replace(appended(parts), title=f"{name} ({len(parts):,} files)")


@contextmanager
def _blaming(title: str, encoding: str | None, trained_encoding: str | None) -> Iterator[None]:
    import duckdb

    try:
        yield
    except InputError:
        raise
    except (duckdb.Error, ValueError, EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = " ".join(re.split(r"Possible|The search space|LINE 1|Try ", str(error))[0].split())[:300]
        if isinstance(error, UnicodeError):
            example = f"which was {trained_encoding} in training" if trained_encoding else "such as cp1252 or utf-16"
            reason = f"it is not {encoding or 'UTF-8'} text. Give --encoding, {example}. ({reason})"
        elif not isinstance(error, duckdb.Error) and getattr(error, "errno", None) is None:
            reason = f"it is truncated or damaged. ({reason})"
        raise InputError(f"Cannot read {title}: {reason}") from error


def _checked(table: Table) -> Table:
    names = [folded(name) for name in table.names]
    if len(set(names)) < len(names):
        raise InputError(f"{table.title} has two columns called {max(names, key=names.count)!r}. Rename one.")
    blank = " AND ".join(f"{column.sql} IS NULL" for column in table.columns)
    return table.without(table.values(blank)) if table.anywhere(blank) else table


def _with_columns(table: Table, constants: dict[str, str]) -> Table:
    for name, value in constants.items():
        if table.find(name) is None:
            column = Column(name, f"p{len(table.columns)}")
            table.db.rows(f"ALTER TABLE {table.sql} ADD {column.sql} VARCHAR DEFAULT nullif({literals([value])}, '')")
            table = replace(table, columns=(*table.columns, column))
    return table


def _from_file(db: Database, title: str, hints: Hints, options: Options) -> Table:
    path, sheet = without_sheet(title)
    if unpack := _UNPACKERS.get(suffix := path.suffix.lower()):
        with unpack(path, "rb") as packed, (copy := db.new_copy()).open("wb") as plain:
            shutil.copyfileobj(packed, plain)
            path, suffix = copy, Path(packed.name if suffix == ".zip" else path.stem).suffix.lower()
    if suffix in PARQUET:
        return _from_typed(db, "read_parquet(?, hive_partitioning = false)", title, glob.escape(str(path.absolute())))
    if suffix in FEATHER:
        from pyarrow.dataset import dataset

        return _from_typed(db, db.view(dataset(path, format="feather")), title)
    if suffix in WORKBOOKS:
        copy = _sheet_as_text(path, sheet, db.new_copy(), bool(options.decimal_comma))
        return read_text(db, copy, title, replace(hints, separators=(",",), quoting=None))
    path = _as_utf8(path, db.new_copy(), options.encoding) if options.encoding else path.absolute()
    return _from_json(db, path, title) if suffix in JSON else read_text(db, path, title, hints)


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


def _as_utf8(path: Path, copy: Path, encoding: str) -> Path:
    try:
        text = path.open(encoding=encoding, newline="")
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is unknown. Examples are cp1252, latin-1 and utf-16.") from error
    with text, copy.open("w", encoding="utf-8", newline="") as plain:
        shutil.copyfileobj(text, plain)
    return copy


def _sheet_as_text(path: Path, name: str, copy: Path, decimal_comma: bool) -> Path:
    """As CSV, since a sheet has titles, and text among its numbers, just as that has."""
    from python_calamine import CalamineError, CalamineWorkbook

    def text(cell: Any) -> Any:
        cell = cell / timedelta(1) if isinstance(cell, timedelta) else cell
        return f"{cell!r}".removesuffix(".0").replace(".", ".,"[decimal_comma]) if isinstance(cell, float) else cell

    try:
        book = CalamineWorkbook.from_path(str(path))
        # New releases announce a change in how merged cells are described, which is of no use here.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            sheets = [book.get_sheet_by_name(own) for own in book.sheet_names if name in ("", own)]
        sheets = [sheet for sheet in sheets if sheet.height or name]
    except CalamineError as error:
        raise ValueError(error) from error
    if len(sheets) != 1:
        raise InputError(
            f"{path} has the sheets {listed(book.sheet_names)}. Name the one with the table, as in {path}#NAME."
        )
    with copy.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(text, row) for row in sheets[0].to_python(skip_empty_area=False))
    return copy


def _from_json(db: Database, path: Path, title: str) -> Table:
    """Text stays text, since DuckDB would guess the order of a date."""
    scan, name = "read_json(?, records = true, hive_partitioning = false, {})", glob.escape(str(path))
    found = db.rows(f"DESCRIBE FROM {scan.format('sample_size = -1, field_appearance_threshold = 0')}", name)
    if all(re.match(r"STRUCT|MAP|.*\[\]$", kind) for _, kind, *_ in found):
        raise InputError(f"{title} holds nothing but lists and objects. Write it with one flat object per row.")

    def read(types: dict[str, str]) -> Table:
        columns = ", ".join(f"{literals([key])}: '{kind}'" for key, kind in types.items())
        return _from_typed(db, scan.format(f"format = 'auto', columns = {{{columns}}}"), title, name)

    table = read(types := {key: kind if re.fullmatch(NUMERIC, kind) else "VARCHAR" for key, kind, *_ in found})
    # Ids of twenty digits would be rounded.
    long = [key for key, own in zip(types, table.columns, strict=True) if own.type == "DOUBLE" and table.is_long(own)]
    return read(types | dict.fromkeys(long, "VARCHAR")) if long else table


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
