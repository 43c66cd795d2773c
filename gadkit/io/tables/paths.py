"""The files that a name stands for: itself, those of a folder, or those that a pattern matches."""

import glob
import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from gadkit.errors import InputError

PARQUET, FEATHER, JSON = (".parquet", ".pq"), (".feather", ".arrow", ".ipc"), (".jsonl", ".ndjson", ".json")
WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
TABLES = {".csv", ".tsv", ".txt", *PARQUET, *FEATHER, *JSON, *WORKBOOKS}


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def without_sheet(name: str) -> tuple[Path, str]:
    """A workbook's sheet is named as in `book.xlsx#Payments`."""
    file, _, sheet = name.partition("#")
    named = file.lower().endswith(WORKBOOKS) and not Path(name).expanduser().exists()
    return Path(file if named else name).expanduser(), sheet if named else ""


def files_of(name: str) -> list[str]:
    """In the order of their names. Empty if there is none."""
    path = without_sheet(name)[0]
    if path.is_file():
        return [name]
    matches = [path] if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return sorted({str(file) for match in matches for file in (_tables_in(match) if match.is_dir() else [match])})


def partition_of(file: str, name: str) -> dict[str, str]:
    """The columns that folders such as `day=2024-01-31` give to a `file` of the folder or pattern `name`."""
    given = set(Path(name).expanduser().parts)
    pairs = (folder.partition("=") for folder in Path(file).parent.parts if folder not in given and "=" in folder)
    return {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, value in pairs}


def _tables_in(folder: Path) -> list[Path]:
    """Without the hidden files, markers and notes that lie beside the parts of an export."""
    visible = (
        file for file in folder.rglob("*") if not any(part[0] in "._" for part in file.relative_to(folder).parts)
    )
    files = [file for file in visible if file.is_file() and file.stat().st_size]
    for suffixes in (TABLES - {".txt", ".json"}, TABLES):
        if tables := [file for file in files if suffixes.intersection(Path(file.name.lower()).suffixes)]:
            return tables
    if not files:
        raise InputError(f"The folder {folder} holds no table.")
    return files
