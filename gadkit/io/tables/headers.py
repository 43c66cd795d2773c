"""Which row of a text file names the columns, if any does."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from gadkit.io.tables.table import folded

PREVIEW_ROWS = 200
_MOST_TITLE_ROWS = 20
_VALUE = re.compile(r"[-+]?[.,]?\d[\d.,:/ TZ+-]*(e[-+]?\d+)?|true|false|yes|no", re.IGNORECASE)

Row = tuple[str, ...]


@dataclass(frozen=True)
class HeaderHints:
    # Folded names that mark a header.
    names: Collection[str]
    # How many columns hold ids when there is no header.
    id_columns: int
    is_node: Callable[[str], bool]


def find_header(rows: list[Row], hints: HeaderHints) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    body = [row for row in rows[len(rows) // 2 :] if any(row)] or [row for row in rows if any(row)]
    # Not the first column, whose name pandas leaves empty, nor cells that only a stray row has.
    usual_width = sorted(map(len, body))[len(body) // 2]
    used = {index for row in body for index, cell in enumerate(row[:usual_width]) if cell and index} or {0}
    top = [index for index, row in enumerate(rows) if any(row)][:_MOST_TITLE_ROWS]
    whole = [index for index in top if all(at < len(rows[index]) and rows[index][at] for at in used)]
    for index in top:
        named = any(folded(cell) in hints.names for cell in rows[index])
        filled = sum(map(bool, rows[index]))
        if named and (index in whole or filled > len(used) // 2 + 1):
            return index, True
        if _is_data(rows[index], rows[index + 1 :], hints) and filled >= hints.id_columns and index in whole:
            break
    if whole and not _is_data(rows[whole[0]], rows[whole[0] + 1 :], hints):
        return whole[0], True
    is_title = [sum(map(bool, rows[at])) < min(2, len(used) + (0 not in used)) and at not in whole for at in top]
    titles = [title and not _is_data(rows[at], rows[at + 1 :], hints) for at, title in zip(top, is_title, strict=True)]
    return top[titles.index(False) if False in titles else 0], False


def _is_data(row: Row, below: list[Row], hints: HeaderHints) -> bool:
    ids = [cell for cell in row[: hints.id_columns] if cell]
    if any(map(hints.is_node, ids)):
        return True
    shapes = {_shape(cell) for other in below for cell in other[: hints.id_columns]}
    if any(_shape(cell) in shapes or _VALUE.fullmatch(cell) for cell in ids):
        return True
    # A word above a column of numbers is its name, even if other names are numbers, such as years.
    values = [bool(_VALUE.fullmatch(cell)) for cell in row]
    for index, cell in enumerate(row):
        cells = [other[index] for other in below if index < len(other) and other[index]]
        if cell and not values[index] and cells and all(map(_VALUE.fullmatch, cells)) and len(cell) > 4:
            return False
    return any(values)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)
