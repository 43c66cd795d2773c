"""What the reader and the writer of a store agree on. docs/large-graphs.md describes the format."""

import os
from pathlib import Path

STORE_VERSION = 1
# It is written last, so a folder without it is no store.
MANIFEST = "gadkit-store.json"
SIDES = ("both", "incoming", "outgoing")


def is_store(path: str | os.PathLike[str]) -> bool:
    return Path(path, MANIFEST).is_file()


def file_of(folder: Path, array: str) -> Path:
    return folder / f"{array}.bin"
