"""Files and data frames as tables, without their titles and blank rows."""

import bz2
import glob
import gzip
import lzma
import os
import re
import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from gadkit.errors import InputError
from gadkit.io.tables.headers import PREVIEW_ROWS, HeaderHints, find_header
from gadkit.io.tables.table import Column, Database, Table, folded

_DUCKDB_UNPACKS = {".gz": "gzip", ".zst": "zstd"}
_QUOTES = "quote = '\"', escape = '\"'"
# Lenient, so that a title or a ragged row is seen and judged here. A null string that no cell can equal keeps an empty
# cell apart from an absent one. Only the serial reader pads rows that hold quoted line breaks.
_DIALECT = (
    f"header = false, {_QUOTES}, comment = '', strict_mode = false, null_padding = true, "
    "parallel = false, nullstr = chr(10), allow_quoted_nulls = false, compression = $2"
)


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def open_table(
    db: Database, source: Any, role: str, hints: HeaderHints, encoding: str | None, trained_encoding: str | None
) -> Table:
    import duckdb

    title = os.fspath(source) if is_path(source) else f"the {role} table"
    try:
        table = _from_file(db, title, hints, encoding) if is_path(source) else _from_frame(db, source, title)
    except (duckdb.Error, UnicodeError, EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile) as error:
        reason = " ".join(re.split(r"Possible|The search space|LINE 1", str(error))[0].split())[:300]
        if isinstance(error, UnicodeError) or "unicode" in reason.lower():
            example = f"which was {trained_encoding} in training" if trained_encoding else "such as cp1252 or utf-16"
            reason = f"it is not {encoding or 'UTF-8'} text. Give --encoding, {example}. ({reason})"
        raise InputError(f"Cannot read {title}: {reason}") from error
    names = [folded(name) for name in table.names]
    if len(set(names)) < len(names):
        raise InputError(f"{title} has two columns called {max(names, key=names.count)!r}. Rename one.")
    return table


def _from_file(db: Database, title: str, hints: HeaderHints, encoding: str | None) -> Table:
    path = Path(title).expanduser().absolute()
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"There is no file at {title}.")
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".jsonl"):
        raise InputError(f"Cannot read {title}: save it as CSV, TSV or Parquet.")
    if suffix in (".parquet", ".pq"):
        return _from_typed(db, "read_parquet(?, hive_partitioning = false)", title, glob.escape(str(path)))
    compression = _DUCKDB_UNPACKS.get(suffix, "none")
    if encoding or (suffix in _OPENERS and compression == "none"):
        path, compression = _as_plain_utf8(path, db.scratch / db.new_name(), encoding or "utf-8"), "none"
    return _from_text(db, glob.escape(str(path)), compression, title, hints)


def _open_zipped(path: Path, mode: str, **text: Any) -> IO[str]:
    members = [member for member in zipfile.Path(path).iterdir() if member.is_file()]
    if len(members) != 1:
        raise InputError(f"{path} must hold exactly one file, but holds {len(members)}.")
    return members[0].open("r", **text)


_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zipped}


def _as_plain_utf8(path: Path, copy: Path, encoding: str) -> Path:
    if path.suffix.lower() == ".zst":
        raise InputError(f"Unpack {path} first: --encoding does not work on .zst files.")
    try:
        text = _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding, newline="")
    except LookupError as error:
        raise InputError(f"--encoding {encoding} is unknown. Examples are cp1252, latin-1 and utf-16.") from error
    with text, copy.open("w", encoding="utf-8", newline="") as plain:
        shutil.copyfileobj(text, plain)
    return copy


def _separator_and_width(db: Database, path: str, compression: str, least_width: int) -> tuple[str, int]:
    import duckdb

    sniff = f"SELECT Delimiter, len(Columns) FROM sniff_csv($1, all_varchar = true, {_DIALECT})"
    width = 1
    # A quote that is never closed makes DuckDB rule out the true separator, or all of them.
    with suppress(duckdb.InvalidInputException):
        separator, width = db.rows(sniff, path, compression)[0]
    if width == 1:
        separator, width = db.rows(sniff.replace(_QUOTES, "quote = '', escape = ''"), path, compression)[0]
    if width < least_width:
        # DuckDB does not try spaces, which lists of edges often have.
        separator, width = db.rows(sniff.replace("$1,", "$1, delim = ' ',"), path, compression)[0]
    return separator, width


def _from_text(db: Database, path: str, compression: str, title: str, hints: HeaderHints) -> Table:
    separator, width = _separator_and_width(db, path, compression, hints.id_columns)
    # One more than expected, to catch rows that are too long.
    cells = [f"c{index}" for index in range(width + 1)]
    types = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
    scan = (
        f"read_csv($1, auto_detect = false, hive_partitioning = false, delim = $3, columns = {{{types}}}, {_DIALECT})"
    )
    preview = db.rows(f"FROM {scan} LIMIT {PREVIEW_ROWS}", path, compression, separator)
    preview = [tuple(cell.strip() for cell in row if cell is not None) for row in preview]
    if not any(map(any, preview)):
        raise InputError(f"{title} is empty.")
    first, has_header = find_header(preview, hints)
    width = min(width, len(preview[first]))
    # A separator at the end of each row makes no column.
    while width > 1 and not any(row[width - 1] for row in preview[first:] if len(row) >= width) and has_header:
        width -= 1

    cleaned = ", ".join(f"{_cleaned(cell)} AS {cell}" for cell in cells[:width])
    ragged = f"{cells[width - 1]} IS NULL OR trim(concat({', '.join(cells[width:])})) != ''"
    numbered = f"SELECT row_number() OVER () AS line, {cleaned}, {ragged} AS ragged FROM {scan}"
    blank = f"coalesce({', '.join(cells[:width])}) IS NULL"
    stored = db.store(
        f"FROM ({numbered}) WHERE line > {first + has_header} AND NOT {blank}", path, compression, separator
    )
    _refuse_stray_quotes(db, stored, title, cells[:width], separator, len(preview[first]))
    if line := db.rows(f"SELECT min(line) FROM {stored} WHERE ragged")[0][0]:
        raise InputError(
            f"{title}, row {line}: expected {width} cells separated by {separator!r}. Look for a missing cell, an open "
            "quote, or a separator inside a value, which needs quotes around it."
        )
    names = preview[first] if has_header else [f"column{index + 1}" for index in range(width)]
    columns = tuple(Column(names[index] or f"Unnamed: {index}", cells[index]) for index in range(width))
    return Table(db, stored, title, columns, has_header, separator)


def _refuse_stray_quotes(db: Database, stored: str, title: str, cells: list[str], separator: str, width: int) -> None:
    """A quoted line break is fine, unless its row is ragged or the cell holds just the separators of whole rows."""
    broken = f"SELECT line, ragged, unnest([{', '.join(cells)}]) AS cell FROM {stored} WHERE " + " OR ".join(
        f"contains({cell}, chr(10))" for cell in cells
    )
    breaks = "len(regexp_extract_all(cell, '\\n[^\\r\\n]'))"
    whole_rows = f"len(string_split(cell, $1)) - 1 = {breaks} * $2 AND ({breaks} * $2 > 2 OR $2 = 0)"
    query = f"SELECT line, cell FROM ({broken}) WHERE contains(cell, chr(10)) AND (ragged OR {whole_rows}) LIMIT 1"
    for line, cell in db.rows(query, separator, width - 1):
        raise InputError(
            f"{title}, row {line}: the quote before {cell.splitlines()[0][:40]!r} is not closed in its row, and "
            "swallows what follows. Close it or delete it."
        )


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
    table = _from_typed(db, db.view(frame), title)
    # pandas numbers the columns of a file that it read without a header.
    if table.names == [str(index) for index in range(len(table.names))]:
        columns = tuple(replace(column, name=f"column{int(column.name) + 1}") for column in table.columns)
        return replace(table, columns=columns, has_header=False)
    return table


def _from_typed(db: Database, scan: str, title: str, *parameters: str) -> Table:
    columns, selected = [], []
    for index, (name, kind, *_) in enumerate(db.rows(f"DESCRIBE FROM {scan}", *parameters)):
        cell = f"#{index + 1}"
        if kind == "INTERVAL":
            cell, kind = f"epoch({cell}) / 86400", "DOUBLE"
        native = re.fullmatch(
            r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)|DATE|TIMESTAMP[\w ]*", kind
        )
        columns.append(Column(name.strip(), f"c{index}", kind if native else "VARCHAR"))
        selected.append(f"{cell if native else _cleaned(f'{cell}::VARCHAR')} AS c{index}")
    numbered = f"SELECT row_number() OVER () AS line, {', '.join(selected)} FROM {scan}"
    filled = " OR ".join(f"{column.sql} NOT NULL" for column in columns)
    return Table(db, db.store(f"FROM ({numbered}) WHERE {filled}", *parameters), title, tuple(columns))


def _cleaned(cell: str) -> str:
    # Looking for a space first is several times quicker than trimming every cell.
    trimmed = f"CASE WHEN {cell} LIKE ' %' OR {cell} LIKE '% ' THEN nullif(trim({cell}), '')"
    return f"{trimmed} WHEN {cell} != '' THEN {cell} END"
