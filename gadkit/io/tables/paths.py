"""The files that a name stands for: itself, those of a folder, or those that a pattern matches."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from gadkit.errors import InputError

PARQUET, FEATHER, JSON = (".parquet", ".pq"), (".feather", ".arrow", ".ipc"), (".jsonl", ".ndjson", ".json")
WORKBOOKS = ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"
_ARCHIVES = ".gz", ".bz2", ".xz", ".zip", ".zst"
TABLES = {".csv", ".tsv", ".txt", *PARQUET, *FEATHER, *JSON, *WORKBOOKS}
# Copies, checksums, unfinished downloads and Excel's locks.
_NO_PART = re.compile(r"~\$.*|.*(~|\.(bak|old|orig|tmp|crdownload|crc|md5|sha\d*))", re.IGNORECASE)
# Delta Lake, Hudi and Iceberg keep the files of earlier versions.
_VERSION_LOGS = "_delta_log", ".hoodie", "metadata/*.metadata.json"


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
    found = (file for match in matches for file in (_tables_in(match) if match.is_dir() else [match]))
    return sorted({str(file) for file in found if _is_part(file)})


def require_once(files: Iterable[str]) -> None:
    """Of files that are appended. The same rows in two forms, as in pay.csv and pay.csv.gz, would count twice."""
    seen: dict[tuple[Path, str], str] = {}
    for file in files:
        path, sheet = without_sheet(file)
        while path.suffix.lower() in (*TABLES, *_ARCHIVES):
            path = path.with_suffix("")
        if (key := (path.resolve(), sheet)) in seen:
            raise InputError(
                f"{seen[key]} and {file} seem to be one table, whose rows would count twice. Give only one of them, "
                "for instance by a pattern such as '*.csv', or rename one if their rows differ."
            )
        seen[key] = file


def partition_of(file: str, name: str) -> dict[str, str]:
    """The columns that folders such as `day=2024-01-31` give to a `file` of the folder or pattern `name`."""
    given = set(Path(name).expanduser().parts)
    pairs = (folder.partition("=") for folder in Path(file).parent.parts if folder not in given and "=" in folder)
    return {key: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, _, value in pairs}


def _is_part(file: Path) -> bool:
    return file.is_file() and file.stat().st_size > 0 and not _NO_PART.fullmatch(file.name)


def _tables_in(folder: Path) -> list[Path]:
    """Without the hidden files, markers and notes that lie beside the parts of an export."""
    if any(next(folder.glob(log), None) for log in _VERSION_LOGS):
        raise InputError(
            f"{folder} is a table with versions, whose files also hold rows that were changed or deleted since. Export "
            "it as plain Parquet, or in Python give it as a frame."
        )
    visible = (
        file for file in folder.rglob("*") if not any(part[0] in "._" for part in file.relative_to(folder).parts)
    )
    files = [file for file in visible if _is_part(file)]
    for suffixes in (TABLES - {".txt", ".json"}, TABLES):
        if tables := [file for file in files if suffixes.intersection(Path(file.name.lower()).suffixes)]:
            return tables
    if not files:
        raise InputError(f"The folder {folder} holds no table.")
    return files
