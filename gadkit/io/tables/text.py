"""CSV and its kin. The first rows tell the separator and the header, and one strict DuckDB call reads the rest."""

import csv
import glob
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import multimode

from gadkit.errors import InputError
from gadkit.io.tables.database import Database
from gadkit.io.tables.table import Column, Table, cleaned, folded

_PREVIEW_LINES, _MOST_TITLE_ROWS, _LONGEST_LINE = 200, 20, 2_000_000
_VALUE = re.compile(r"[-+]?[.,]?\d[\d.,:/ TZ+-]*(e[-+]?\d+)?|true|false|yes|no", re.IGNORECASE)
# No cell can equal this null string. With the usual one, DuckDB would overlook an empty cell too many.
_STRICT = (
    "auto_detect = false, header = false, strict_mode = true, comment = '', "
    "nullstr = chr(10), allow_quoted_nulls = false, compression = 'none', hive_partitioning = false"
)
# The quote, and what stands before one inside a cell.
QUOTINGS = {None: ('"', '"'), "backslash": ('"', "\\"), "none": ("", "")}

Row = list[str]


@dataclass(frozen=True)
class Hints:
    """What is known of a table before it is opened."""

    # Folded names that mark a header.
    names: Collection[str]
    # How many columns hold ids when there is no header.
    id_columns: int
    is_node: Callable[[str], bool]
    # The separators that it may have. The first wins a tie.
    separators: tuple[str, ...]
    quoting: str | None


def read_text(db: Database, path: Path, title: str, hints: Hints) -> Table:
    """`path` is plain UTF-8."""
    import duckdb

    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(islice(file, _PREVIEW_LINES))
    if lines and re.match(r'\s*\[?{"', lines[0]):
        raise InputError(f"{title} holds JSON. Give it the suffix .jsonl.")
    separator, rows = _separated(lines, title, hints)
    first, has_header = _first_row(rows, hints)
    names = rows[first] if has_header else [f"column{at + 1}" for at in range(len(rows[first]))]
    # A separator at the end of each row, or of the header alone, makes no column.
    width = _usual_width(rows[first + has_header :] or [names])
    if any(any(row[min(width, len(names)) :]) for row in rows[first:]):
        width = len(names)
    types = ", ".join(f"c{at}: 'VARCHAR'" for at in range(width))
    cells = ", ".join(f"{cleaned(f'c{at}')} AS c{at}" for at in range(width))
    query = (
        f"SELECT {cells} FROM read_csv(?, delim = ?, quote = ?, escape = ?, skip = ?, columns = {{{types}}}, {_STRICT})"
    )
    try:
        stored = db.store(query, glob.escape(str(path)), separator, *QUOTINGS[hints.quoting], first + has_header)
    except duckdb.InvalidInputException as error:
        if path.suffix == ".tidy":
            raise _explained(error, title, separator, width) from error
        return read_text(db, _tidied(path, db.new_copy().with_suffix(".tidy")), title, hints)
    names = [*names, *[""] * width][:width]
    columns = tuple(Column(name or f"Unnamed: {at}", f"c{at}") for at, name in enumerate(names))
    table = Table(db, stored, title, columns, f"rowid + {first + has_header + 1}", has_header, separator)
    for name, column in list(zip(names, columns, strict=True))[:0:-1]:
        if name or table.anywhere(f"{column.sql} NOT NULL"):
            break
        table = replace(table, columns=table.columns[:-1])
    for column in table.columns[len(rows[first]) :]:
        table.refuse(column.name, table.values(f"{column.sql} NOT NULL"), "lies beyond the header's last column.")
    with path.open("rb") as file:
        if any(b'"' in block for block in iter(partial(file.read, 1 << 20), b"")):
            _refuse_swallowed_rows(table)
    return table


def _tidied(path: Path, copy: Path) -> Path:
    """With one kind of line ending, and with nothing in blank rows. A strict reader takes no others."""
    with path.open(encoding="utf-8") as text, copy.open("w", encoding="utf-8") as tidy:
        while lines := text.readlines(1 << 22):
            tidy.write(re.sub(r"(?m)^[ \t,;|]+$", "", "".join(lines)))
    return copy


def _separated(lines: list[str], title: str, hints: Hints) -> tuple[str, list[Row]]:
    """The separator is the one that the table's first row has too, unlike those inside of cells."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))

    def rows_by(separator: str) -> list[Row]:
        escape, quote = "\\" if hints.quoting == "backslash" else None, QUOTINGS[hints.quoting][0] or None
        rows = csv.reader(
            lines, delimiter=separator, quotechar=quote, escapechar=escape, skipinitialspace=separator != " "
        )
        return [[cell.strip() for cell in row] for row in rows]

    def start(rows: list[Row]) -> tuple[int, bool]:
        widths = [(at, len(row)) for at, row in enumerate(rows) if any(row)]
        usual = _usual_width(rows)
        following = [width for _, width in widths[1:]] + [usual]
        at = next((at for (at, own), then in zip(widths, following, strict=True) if own == then == usual), len(rows))
        named = [at for at, row in enumerate(rows[: at + 1]) if len(row) > 1 and _is_named(row, hints)]
        return (named[0], False) if named else (at, True)

    tried = {separator: rows_by(separator) for separator in hints.separators}
    if not all(any(map(any, rows)) for rows in tried.values()):
        raise InputError(f"{title} is empty.")
    starts = {separator: start(rows) for separator, rows in tried.items() if _usual_width(rows) > 1}
    if not starts:
        # Lists of edges often have spaces.
        separator = " " if hints.id_columns > 1 and len(tried) > 1 else next(iter(tried))
        return separator, rows_by(separator)
    best, *rivals = (separator for separator, at in starts.items() if at == min(starts.values()))
    in_numbers = rivals == [","] and not re.search(r"\D,|,\D", "".join(lines[-1:]))
    if rivals and best not in (hints.separators[0], "\t") and not in_numbers:
        raise InputError(f"The cells of {title} may be separated by {best!r} or {rivals[0]!r}. Give --separator.")
    return best, tried[best]


def _usual_width(rows: list[Row]) -> int:
    return max(multimode(len(row) for row in rows if any(row)), default=0)


def _is_named(row: Row, hints: Hints) -> bool:
    return any(folded(cell) in hints.names for cell in row)


def _first_row(rows: list[Row], hints: Hints) -> tuple[int, bool]:
    """The first row below any titles, and whether it is a header."""
    top, width = [at for at, row in enumerate(rows) if any(row)][:_MOST_TITLE_ROWS], _usual_width(rows)
    # Not the first column, whose name pandas leaves empty.
    used = {at for row in rows[len(rows) // 2 :] for at, cell in enumerate(row[:width]) if cell and at} or {0}
    for at in top:
        row = rows[at]
        whole = all(any(row[column : column + 1]) for column in used)
        # Unlike the title "From,2024-01-01".
        mostly = sum(map(bool, row)) > (len(used) + 1) // 2 and (len(row) > 2 or not any(map(_VALUE.fullmatch, row)))
        if _is_named(row, hints) and (whole or mostly):
            return at, True
        if whole and not _is_data(row, rows[at + 1 :], hints):
            return at, True
        if whole:
            break
    data = (at for at in top if sum(map(bool, rows[at])) > 1 or _is_data(rows[at], rows[at + 1 :], hints))
    return next(data, top[0]), False


def _is_data(row: Row, below: list[Row], hints: Hints) -> bool:
    shapes = {re.sub(r"\d+", "0", cell) for other in below for cell in other[: hints.id_columns]}
    ids = filter(None, row[: hints.id_columns])
    if any(re.sub(r"\d+", "0", cell) in shapes or _VALUE.fullmatch(cell) or hints.is_node(cell) for cell in ids):
        return True
    # A word above a column of numbers is its name, even if other names are numbers, such as years.
    for at, cell in enumerate(row):
        cells = [other[at] for other in below if any(other[at : at + 1])]
        if len(cell) > 4 and not _VALUE.fullmatch(cell) and cells and all(map(_VALUE.fullmatch, cells)):
            return False
    return any(map(_VALUE.fullmatch, row))


def _explained(error: Exception, title: str, separator: str, width: int) -> InputError:
    found = re.search(r"on Line: (\d+)\nOriginal Line: \s*(.*)", str(error))
    if found is None:
        return InputError(f"Cannot read {title}: {str(error).splitlines()[0]}")
    if '\\"' in found[2]:
        return InputError(f'{title}, row {found[1]}: if a quote in a cell is written as \\", give --quoting backslash.')
    if found[2].count('"') % 2 and "\n" in str(error).partition(found[2])[2].partition("Possible")[0].strip():
        return _open_quote(f"{title}, row {found[1]}", found[2].rpartition('"')[2].partition(separator)[0])
    return InputError(
        f"{title}, row {found[1]}: expected {width} cells separated by {separator!r}, got {found[2][:80]!r}. Look for "
        "a missing cell, a stray quote, or a separator inside a value, which needs quotes around it. If the separator "
        "is another, give --separator." + " If quotes are ordinary text, give --quoting none." * ('"' in found[2])
    )


def _refuse_swallowed_rows(table: Table) -> None:
    """Two stray quotes make one valid cell, which holds just the separators of whole rows."""
    cells = [column.sql for column in table.columns]
    broken = " OR ".join(f"contains({cell}, chr(10))" for cell in cells)
    found = f"SELECT {table.line} AS line, unnest([{', '.join(cells)}]) AS cell FROM {table.sql} WHERE {broken}"
    breaks = "len(regexp_extract_all(cell, '\\n[^\\r\\n]'))"
    whole_rows = f"len(string_split(cell, $1)) - 1 = {breaks} * $2 AND ({breaks} * $2 > 2 OR $2 = 0)"
    query = f"FROM ({found}) WHERE contains(cell, chr(10)) AND {whole_rows} ORDER BY line LIMIT 1"
    for line, cell in table.db.rows(query, table.separator, len(cells) - 1):
        raise _open_quote(f"{table.title}, row {line}", cell.splitlines()[0])


def _open_quote(where: str, cell: str) -> InputError:
    return InputError(
        f"{where}: the quote before {cell[:40]!r} is not closed in its row, and swallows what follows. Close it or "
        "delete it. If quotes are ordinary text, give --quoting none."
    )
