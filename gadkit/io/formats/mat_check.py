"""Checks the tags of a MATLAB 5 file. SciPy's reader trusts them, and one damaged tag can crash the process."""

import struct
import zlib
from collections.abc import Iterator

from gadkit.errors import InputError

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_NUMBER_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13}
_SPARSE, _NUMERIC_CLASSES = 5, range(5, 16)
_COMPLEX = 0x800


def sound_matrices(content: bytes) -> list[str]:
    """The names of the real matrices. Cells, structs and text are of no use here, and are not checked."""
    order = "<" if content[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"
    names = []
    for kind, body in _elements(memoryview(content)[_HEADER_BYTES:], order):
        if kind == _COMPRESSED:
            kind, body = next(_elements(memoryview(zlib.decompress(body)), order))
        if kind != _MATRIX:
            raise InputError(f"It is damaged: a variable has the unknown type {kind}.")
        parts = list(_elements(body, order))
        (flags,) = struct.unpack_from(order + "I", parts[0][1])
        if flags & 0xFF in _NUMERIC_CLASSES and not flags & _COMPLEX:
            # After flags, shape and name come the values; before those, a sparse matrix has rows and offsets.
            name, kinds = bytes(parts[2][1]).decode("latin-1"), [kind for kind, _ in parts[3:]]
            if len(kinds) != (3 if flags & 0xFF == _SPARSE else 1) or not _NUMBER_TYPES.issuperset(kinds):
                raise InputError(f"It is damaged: the matrix {name!r} has parts of the types {kinds[:5]}.")
            names.append(name)
    return list(filter(None, names))


def _elements(content: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    position = 0
    while position < len(content):
        kind, size = struct.unpack_from(order + "II", content, position)
        start = position + 8
        if kind >> 16:
            # Up to four bytes are packed into the tag itself.
            kind, size, start = kind & 0xFFFF, kind >> 16, position + 4
        if start + size > len(content):
            left = len(content) - start
            raise InputError(f"It is truncated or damaged: {size:,} more bytes are called for, and {left:,} are left.")
        yield kind, content[start : start + size]
        position = start + size + (0 if kind == _COMPRESSED else -(start + size) % 8)
