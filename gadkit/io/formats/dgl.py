"""The binary files of `dgl.save_graphs`, as DGL has written them since 0.5.

After a header of 4096 bytes come the first graph's offset, graph-level labels, the graphs and a table of their
offsets. Numbers are little-endian, and a list or string is a 64-bit count followed by its items.
"""

import math
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from gadkit.errors import InputError
from gadkit.graph import Edges
from gadkit.io.formats.fields import FEATURES, UNNAMED_RELATION, Contents, require, stored_labels
from gadkit.io.formats.typed import Nodes, joined

Item = TypeVar("Item")

SIGNATURE = struct.pack("<Q", 0xDD2E4FF046B4A13F)
_HEADER_BYTES = 4096
_MAGIC = {
    "tensor": 0xDD5E40F096B4A13F,
    "graph": 0xDD589FBE35224ABF,
    "type graph": 0xDD3C5FFE20046ABF,
    "relation": 0xDD2E60F0F6B4A127,
    "CSR matrix": 0xDD6CD31205DFF127,
    "COO matrix": 0xDD61FFD305DFF127,
}
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f"}
_COO, _CSR, _CSC = 1, 2, 4


class _Stream:
    """Reads DGL's primitives, and checks every claimed size against the bytes that are left."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file, self.size = file, size

    def require(self, count: int) -> int:
        left = self.size - self.file.tell()
        if not 0 <= count <= left:
            raise InputError(f"It is truncated or damaged: {count:,} more bytes are called for, and {left:,} are left.")
        return count

    def numbers(self, layout: str) -> tuple[int, ...]:
        return struct.unpack("<" + layout, self.file.read(self.require(struct.calcsize("<" + layout))))

    def count(self) -> int:
        return self.numbers("Q")[0]

    def expect(self, what: str) -> None:
        if self.count() != _MAGIC[what]:
            raise InputError(f"It is damaged: no {what} starts at byte {self.file.tell() - 8:,}.")

    def items(self, read_item: Callable[[], Item]) -> list[Item]:
        return [read_item() for _ in range(self.require(self.count()))]

    def text(self) -> str:
        return self.file.read(self.require(self.count())).decode()

    def tensor(self) -> np.ndarray:
        self.expect("tensor")
        # The skipped bytes are a reserved word and the device.
        rank, kind, bits, lanes = self.numbers("16xIBBH")
        shape = self.numbers(f"{rank}Q")
        num_bytes = self.require(self.count())
        if kind not in _DLPACK_KINDS or bits not in (8, 16, 32, 64) or lanes != 1:
            raise InputError(f"It holds a tensor of an unsupported type (DLPack code {kind}, {bits} bits).")
        if math.prod(shape) * bits // 8 != num_bytes:
            raise InputError(f"It is damaged: a tensor of shape {shape} is said to take {num_bytes:,} bytes.")
        return np.frombuffer(self.file.read(num_bytes), f"<{_DLPACK_KINDS[kind]}{bits // 8}").reshape(shape)

    def named_tensors(self) -> dict[str, np.ndarray]:
        return dict(self.items(lambda: (self.text(), self.tensor())))


def read(path: Path) -> Contents:
    with path.open("rb") as file:
        stream = _Stream(file, path.stat().st_size)
        _header(stream)
        stream.expect("graph")
        ends = _type_graph(stream)
        links = stream.items(lambda: _relation(stream))
        node_counts = stream.items(stream.count)
        node_fields = stream.items(stream.named_tensors)
        # Edge fields are only named: some data sets keep labels there that give the nodes' labels away.
        edge_fields = {f"edata[{name}]": () for each in stream.items(stream.named_tensors) for name in each}
        node_types, edge_types = stream.items(stream.text), stream.items(stream.text)
        # The table of one offset, between two copies of its size.
        stream.numbers("4Q")
    names = [UNNAMED_RELATION if name == "_E" else name for name in edge_types]
    if len(node_types) != 1:
        nodes = {
            name: Nodes(count, {key: value for key, value in fields.items() if key != "mark"}, _labels(fields))
            for name, count, fields in zip(node_types, node_counts, node_fields, strict=True)
        }
        keys = [
            (node_types[source], name, node_types[target]) for (source, target), name in zip(ends.T, names, strict=True)
        ]
        return joined(nodes, dict(zip(keys, map(Edges, links), strict=True)), {}, edge_fields)
    fields = node_fields[0]
    if require(fields, FEATURES, "features").shape[:1] != tuple(node_counts):
        raise InputError(f"It is damaged: the features do not have one row for each of {node_counts[0]:,} nodes.")
    return Contents(fields | edge_fields, dict(zip(names, links, strict=True)), _labels(fields), used=("mark",))


def _labels(fields: dict[str, np.ndarray]) -> np.ndarray | None:
    labels = stored_labels(fields)
    # GADBench marks the nodes whose labels are known.
    return np.where(fields["mark"].ravel(), labels, -1.0) if labels is not None and "mark" in fields else labels


def _header(stream: _Stream) -> None:
    version, num_graphs = stream.numbers(f"8xQ8xQ{_HEADER_BYTES - 32}x")
    if version != 2:
        raise InputError(f"It has version {version} of DGL's format; save it again with DGL 0.5 or later.")
    if num_graphs != 1:
        raise InputError(f"It holds {num_graphs:,} graphs, not one; save the one you want, or their dgl.batch.")
    stream.count()
    stream.named_tensors()


def _type_graph(stream: _Stream) -> np.ndarray:
    """(2, relations): the types of each relation's sources and targets."""
    stream.expect("type graph")
    ends, numbers = _compressed(stream)
    return ends[:, numbers.argsort()] if len(numbers) else ends


def _relation(stream: _Stream) -> np.ndarray:
    """(2, E) sources and targets. Each of a relation's stored forms lists the same edges."""
    stream.expect("relation")
    stored, is_bit_set = stream.numbers("II8x")
    # Older releases number the one form 1, 2 or 3.
    forms = stored if is_bit_set else {1: _COO, 2: _CSR, 3: _CSC}.get(stored, 0)
    index: Any = None
    for form in (_COO, _CSR, _CSC):
        if forms & form:
            _type_graph(stream)
            index = _coordinates(stream) if form == _COO else _compressed(stream)[0][:: -1 if form == _CSC else 1]
    if index is None:
        raise InputError(f"It is damaged: a relation is stored in the unknown form {stored}.")
    return index


def _coordinates(stream: _Stream) -> np.ndarray:
    stream.expect("COO matrix")
    stream.numbers("qq")
    rows, columns, _edge_ids = stream.tensor(), stream.tensor(), stream.tensor()
    stream.numbers("??")
    return np.stack([rows, columns])


def _compressed(stream: _Stream) -> tuple[np.ndarray, np.ndarray]:
    """The entries' rows and columns, and their numbers as edges unless those are 0, 1, ..."""
    stream.expect("CSR matrix")
    stream.numbers("qq")
    offsets, columns, numbers = stream.tensor(), stream.tensor(), stream.tensor()
    stream.numbers("?")
    counts = np.diff(offsets)
    if offsets[0] != 0 or offsets.min() < 0 or offsets[-1] != len(columns) or (counts < 0).any():
        raise InputError(f"It is damaged: a matrix's row offsets do not rise from 0 to {len(columns):,}.")
    return np.stack([np.repeat(np.arange(len(counts), dtype=columns.dtype), counts), columns]), numbers
