"""Writes a store beside its place, and moves it there once it is whole."""

import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gadkit import __version__
from gadkit.errors import InputError
from gadkit.files import atomic_path, locked
from gadkit.graph import Graph, Relation, SparseRows
from gadkit.graph.adjacency import Adjacency, offsets_of
from gadkit.graph.graph import ID_BYTES
from gadkit.graph.mapped import blocks, spans
from gadkit.graph.stored_ids import encoded
from gadkit.io.store import layout
from gadkit.io.store.layout import MANIFEST, SIDES, STORE_VERSION, file_of, is_store, manifest_digest


@contextmanager
def draft_of_store(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields an empty folder that takes the place of `path` once the block ends without an error."""
    target = Path(path).resolve()
    _require_replaceable(target, path)
    target.parent.mkdir(parents=True, exist_ok=True)
    for other in target.parent.glob(".?*.draft"):
        # Unless it is in use, or is someone else's.
        with suppress(OSError), locked(other, "busy"):
            if (held := {entry.name for entry in other.iterdir()}) and held <= {"new", "earlier"}:
                _clear(other)
    work = target.with_name(f".{target.name}.draft")
    work.mkdir(exist_ok=True)
    draft, earlier = work / "new", work / "earlier"
    with locked(work, f"Another process is preparing {path}."):
        try:
            draft.mkdir()
            yield draft
            _require_replaceable(target, path)
            if target.exists():
                draft.chmod(target.stat().st_mode)
                target.rename(earlier)
            draft.rename(target)
        finally:
            _clear(work)


def _clear(work: Path) -> None:
    """Removes a draft. If its run ended between the two renames, the earlier store goes back first."""
    target = work.with_name(work.name[1:].removesuffix(".draft"))
    if (work / "earlier").exists() and not target.exists():
        (work / "earlier").rename(target)
    shutil.rmtree(work)


def _require_replaceable(target: Path, shown: str | os.PathLike[str]) -> None:
    if not target.exists():
        return
    if not target.is_dir():
        raise InputError(f"{shown} is a file. A store is a folder; choose another place.")
    own = {MANIFEST}
    if is_store(target):
        try:
            own |= {file_of(target, name).name for name in json.loads((target / MANIFEST).read_bytes())["arrays"]}
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{shown} holds a damaged store. Delete it, or choose another place.") from error
    if others := sorted({entry.name for entry in target.iterdir()} - own):
        raise InputError(f"{shown} holds {others[0]}, which is no part of a store. Choose an empty or new folder.")


def write_store(graph: Graph, folder: Path) -> None:
    """Into an empty folder."""
    writer = _Writer(folder)
    if isinstance(graph.x, SparseRows):
        for name in ("offsets", "columns", "stored"):
            writer.write(f"x.{name}", getattr(graph.x, name))
    else:
        writer.write("x", graph.x)
    for name, values in {"y": graph.y, "context": graph.context, "node_type": graph.node_type}.items():
        if values is not None:
            writer.write(name, values)
    if graph.has_ids:
        writer.write_ids(graph)
    for number, split in enumerate(graph.splits):
        for part, nodes in split.parts.items():
            writer.write(f"split{number}.{part}", nodes)
    for number, relation in enumerate(graph.relations.values()):
        writer.write_relation(f"relation{number}", relation)
    manifest = {
        "store_version": STORE_VERSION,
        "gadkit_version": __version__,
        "relations": list(graph.relations),
        "splits": len(graph.splits),
        "shape": graph.x.shape,
        "type_names": graph.type_names,
        "feature_names": graph.feature_names,
        "categories": dict(graph.categories),
        "spec": graph.spec and asdict(graph.spec),
        "block_bytes": layout.BLOCK_BYTES,
        "arrays": writer.arrays,
    }
    with atomic_path(folder / MANIFEST) as draft:
        draft.write_text(json.dumps(manifest | {"sha256": manifest_digest(manifest)}, indent=1))


class _Writer:
    def __init__(self, folder: Path) -> None:
        self.folder, self.arrays = folder, dict[str, Any]()

    def write(self, name: str, array: Tensor) -> None:
        self._write_blocks(name, blocks(array), array)

    def write_ids(self, graph: Graph) -> None:
        lengths = []

        def texts() -> Iterator[Tensor]:
            for run in spans(graph.num_nodes, ID_BYTES):
                text = encoded(graph.ids_of(torch.arange(run.start, run.stop)))
                lengths.append((text == 0xFF).nonzero()[:, 0].diff(prepend=torch.tensor([-1])))
                yield text

        self._write_blocks("ids.text", texts(), torch.empty(0, dtype=torch.uint8))
        self.write("ids.offsets", offsets_of(torch.cat(lengths)))

    def write_relation(self, name: str, relation: Relation) -> None:
        if not relation.structure.symmetric:
            raise InputError("A store holds relations as Graph builds them, and not one side or a sample of one.")
        for side, rows in zip(SIDES, relation.structures, strict=False):
            if not isinstance(rows, Adjacency):
                return self.write(f"{name}.keys", rows.keys)
            self.write(f"{name}.{side}.offsets", rows.offsets)
            self.write(f"{name}.{side}.columns", rows.columns)
            if rows.weights is not None:
                self.write(f"{name}.{side}.weights", rows.weights)
                self.write(f"{name}.{side}.degree", rows.degree)
        return None

    def _write_blocks(self, name: str, parts: Iterable[Tensor], like: Tensor) -> None:
        rows, dtype = 0, like[:0].cpu().numpy().dtype
        with file_of(self.folder, name).open("w+b") as file:
            for part in parts:
                file.write(part.cpu().contiguous().numpy().data)
                rows += len(part)
            file.seek(0)
            digest, crc32 = hashlib.sha256(), []
            while block := file.read(layout.BLOCK_BYTES):
                digest.update(block)
                crc32.append(f"{zlib.crc32(block):08x}")
            os.fsync(file.fileno())
        checksums = {"sha256": digest.hexdigest(), "crc32": "".join(crc32)}
        self.arrays[name] = {"dtype": dtype.str, "shape": [rows, *like.shape[1:]], **checksums}
