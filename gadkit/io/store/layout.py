"""What the reader and the writer of a store agree on. docs/large-graphs.md describes the format."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

STORE_VERSION = 2
# Each such part of a file has a checksum, so that a few rows can be checked without reading the rest.
BLOCK_BYTES = 256 << 10
# It is written last, so a folder without it is no store.
MANIFEST = "gadkit-store.json"
SIDES = ("both", "incoming", "outgoing")


def is_store(path: str | os.PathLike[str]) -> bool:
    return Path(path, MANIFEST).is_file()


def file_of(folder: Path, array: str) -> Path:
    return folder / f"{array}.bin"


def manifest_digest(manifest: dict[str, Any]) -> str:
    """Of everything in it but the digest itself."""
    content = {key: value for key, value in manifest.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
