"""Opens a store. Small arrays are read and checked whole; large ones are mapped, and checked as they are read."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph import Graph, Relation, SparseRows, Split
from gadkit.graph.adjacency import Adjacency, require_columns
from gadkit.graph.checked import Checksums
from gadkit.graph.cliques import Cliques
from gadkit.graph.mapped import blocks, map_array, spans
from gadkit.graph.stored_ids import StoredIds
from gadkit.graph.table_spec import TableSpec
from gadkit.io.store.layout import MANIFEST, SIDES, STORE_VERSION, file_of, is_store, manifest_digest


def open_store(path: str | os.PathLike[str]) -> Graph:
    if not is_store(path):
        raise InputError(f"{path} is a directory, but no store: it lacks {MANIFEST}. `gadkit prepare` makes one.")
    try:
        manifest = json.loads(Path(path, MANIFEST).read_bytes())
        if (version := manifest["store_version"]) > STORE_VERSION:
            raise InputError(
                f"It has store format {version}, and this gadkit reads up to {STORE_VERSION}. Upgrade it, unless "
                f"{MANIFEST} is damaged."
            )
        if (version != 1 or "sha256" in manifest) and manifest["sha256"] != manifest_digest(manifest):
            raise ValueError("its digest does not match")
        return _Reader(Path(path), manifest).graph()
    except InputError as error:
        raise InputError(f"Cannot read the store {path}. {error}") from error
    except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(f"Cannot read the store {path}. Its {MANIFEST} is damaged ({error!r}).") from error


class _Reader:
    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder, self.manifest, self.arrays = folder, manifest, manifest["arrays"]
        self.num_nodes, self.num_features = self.arrays.get("x", manifest)["shape"]

    def graph(self) -> Graph:
        manifest, nodes, ids = self.manifest, self.num_nodes, None
        if "ids.text" in self.arrays:
            text = self._array("ids.text", "u1")
            ids = StoredIds(self._offsets("ids.offsets", len(text)), text)
        names = manifest["feature_names"]
        relations = {name.partition(".")[0] for name in self.arrays if "relation" in name}
        if (names and len(names) != self.num_features) or len(manifest["relations"]) != len(relations):
            raise ValueError("its names do not match its arrays")
        parts = ("train", "val", "test")
        splits = [
            Split(*(self._array(f"split{at}.{part}", "<i8") for part in parts)) for at in range(manifest["splits"])
        ]
        return Graph.unchecked(
            self._features(),
            {name: self._relation(f"relation{at}") for at, name in enumerate(manifest["relations"])},
            self._array("y", "<i8", nodes) if "y" in self.arrays else None,
            ids,
            names and tuple(names),
            {name: tuple(values) for name, values in manifest["categories"].items()},
            tuple(splits),
            TableSpec.stored_in(manifest),
            self._array("context", "?", nodes) if "context" in self.arrays else None,
            self._array("node_type", "<i8", nodes) if "node_type" in self.arrays else None,
            tuple(manifest.get("type_names", ())),
        )

    def _features(self) -> Tensor:
        if "x" in self.arrays:
            return self._array("x", "<f4", self.num_nodes, self.num_features)
        columns = self._array("x.columns", "<i8")
        if any(some.min() < 0 or some.max() >= self.num_features for some in blocks(columns)):
            raise self._checksums("x.columns").damage()
        stored = self._array("x.stored", "<f4", len(columns))
        return SparseRows.of(self._offsets("x.offsets", len(columns)), columns, stored, self.num_features)

    def _relation(self, name: str) -> Relation:
        if f"{name}.keys" in self.arrays:
            return Relation(Cliques(self._array(f"{name}.keys", "<i8", self.num_nodes)))
        both, *sides = (self._rows(f"{name}.{side}") for side in SIDES if f"{name}.{side}.columns" in self.arrays)
        return Relation(both, (Relation(sides[0]), Relation(sides[1])) if sides else None)

    def _rows(self, name: str) -> Adjacency:
        columns, weighted = self._array(f"{name}.columns", "<i4"), f"{name}.weights" in self.arrays
        weights = self._array(f"{name}.weights", "<f4", len(columns)) if weighted else None
        rows = Adjacency(self._offsets(f"{name}.offsets", len(columns)), columns, weights, name.endswith(SIDES[0]))
        if not rows.is_mapped:
            require_columns(columns, self.num_nodes)
        if weighted:
            vars(rows)["degree"] = self._array(f"{name}.degree", "<f4", self.num_nodes)
        return rows

    def _offsets(self, name: str, end: int) -> Tensor:
        offsets = self._array(name, "<i8", self.num_nodes + 1)
        rising = all(torch.all(offsets[run] <= offsets[1:][run]) for run in spans(self.num_nodes, 8))
        if not (rising and offsets[0] == 0 and offsets[-1] == end):
            raise self._checksums(name).damage()
        return offsets

    def _array(self, name: str, dtype: str, *shape: int) -> Tensor:
        path, shape = file_of(self.folder, name), shape or (self.arrays[name]["shape"][0],)
        if not path.is_file() or path.stat().st_size != math.prod(shape) * np.dtype(dtype).itemsize:
            raise InputError(f"{path.name} is missing or has the wrong size. Copy or prepare the store again.")
        return map_array(self._checksums(name), np.dtype(dtype), shape)

    def _checksums(self, name: str) -> Checksums:
        stored = self.arrays[name]
        crc32 = tuple(np.frombuffer(bytes.fromhex(stored.get("crc32", "")), ">u4").tolist())
        return Checksums(file_of(self.folder, name), stored["sha256"], self.manifest.get("block_bytes", 0), crc32)
