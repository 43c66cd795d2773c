"""Finding a file's format by its contents, and naming the file in whatever goes wrong."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np

from gadkit.errors import InputError
from gadkit.graph import Graph
from gadkit.io.formats import dgl, mat, npz, pyg
from gadkit.io.formats.fields import Contents, stored_labels

_TABLES = {".csv", ".tsv", ".txt", ".parquet", ".json", ".jsonl", ".xlsx"}
_NOTES = {".md", ".txt", ".pdf"}
_ZIP = b"PK"
_OLD_TORCH = b"\x80\x02\x8a\x0a"
# No stream of DEFLATE expands further.
_MAX_EXPANSION = 1032


def load(path: str | os.PathLike[str]) -> Graph:
    """The graph in an .npz, .mat, PyG or DGL file, which may lie alone in a zip archive."""
    with _blaming(path):
        return _read(Path(path)).graph()


def anomaly_types(path: str | os.PathLike[str]) -> np.ndarray:
    """A file's labels as they are stored. In PyGOD's injected sets, 1 is contextual, 2 structural and 3 both."""
    with _blaming(path):
        labels = stored_labels(_read(Path(path)).fields)
        if labels is None:
            raise InputError("It has no labels.")
        return labels.astype(np.int64)


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {path}. {error}") from error
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot read {path}. {error.strerror}.") from error
    except MemoryError as error:
        raise InputError(f"Cannot read {path}. It calls for more memory than there is. {error}") from error
    except Exception as error:
        # On damaged bytes, the parsers of zipfile, NumPy, SciPy and torch raise a dozen unrelated kinds.
        raise InputError(f"Cannot read {path}. It is truncated or damaged ({type(error).__name__}: {error})") from error


def _read(path: Path, unpacked: bool = False) -> Contents:
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InputError("It is empty.")
    if _TABLES.intersection(suffix.lower() for suffix in path.suffixes[-2:]):
        raise InputError("It is a table, not a graph file. Give tables with --nodes and --edges, or Graph.from_tables.")
    if start == dgl.SIGNATURE:
        return dgl.read(path)
    if start.startswith(_ZIP):
        return _read_archive(path, unpacked)
    if start.startswith(_OLD_TORCH):
        return pyg.read(path)
    if start.startswith(b"MATLAB") or path.suffix.lower() == ".mat":
        return mat.read(path)
    raise InputError("It is not an .npz, .mat, PyG or DGL file. Give tables with --nodes and --edges.")


def _read_archive(path: Path, unpacked: bool) -> Contents:
    with ZipFile(path) as archive:
        members = {PurePosixPath(member.filename): member for member in archive.infolist() if not member.is_dir()}
        claimed = sum(member.file_size for member in members.values())
        if claimed > _MAX_EXPANSION * path.stat().st_size:
            raise InputError(f"It claims to unpack to {claimed:,} bytes, over {_MAX_EXPANSION} times its size.")
        if any(name.name == "data.pkl" for name in members):
            return pyg.read(path)
        if any(name.suffix == ".npy" for name in members):
            return npz.read(path)
        # macOS adds a hidden twin of every file.
        visible = [name for name in members if not name.name.startswith(".")]
        files = [name for name in visible if name.suffix.lower() not in _NOTES] or visible
        if len(files) != 1 or unpacked:
            held = ", ".join(map(str, files[:20])) or "nothing"
            raise InputError(f"An archive must hold one graph file; this holds {held}. Unpack it first.")
        with TemporaryDirectory() as folder:
            return _read(Path(archive.extract(members[files[0]], folder)), unpacked=True)
