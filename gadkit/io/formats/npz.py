"""NumPy archives: the heterophilous-graphs collection and DGraph-Fin."""

import math
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
import scipy.sparse as sp
from numpy.lib import format as npy

from gadkit.errors import InputError
from gadkit.graph import Edges
from gadkit.graph.arrays import as_integers, as_numbers
from gadkit.io.formats.fields import (
    FEATURES,
    Contents,
    relations_by_type,
    require,
    require_room_for_sparse,
    spelling_in,
    stored_labels,
)

_EDGES = ("edges", "edge_index")
_CSR = ("data", "indices", "indptr", "shape")
_DGRAPH_BACKGROUND = (2, 3)


def read(path: Path) -> Contents:
    with ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        fields = {member.filename.removesuffix(".npy"): _array(archive, member) for member in members}
    for name in FEATURES:
        if name not in fields and f"{name}_indptr" in fields:
            fields[name] = _sparse(name, fields)
    edges = require(fields, _EDGES, "edges")
    index = edges.T if edges.ndim == 2 and edges.shape[1] == 2 else edges
    labels = stored_labels(fields)
    if labels is not None and "edge_type" in fields:
        labels = np.where(np.isin(labels, _DGRAPH_BACKGROUND), -1.0, labels)
    relations = relations_by_type(Edges(index), fields.get("edge_type"))
    return Contents(fields, relations, labels, used=(spelling_in(fields, _EDGES), "edge_type"))


def _sparse(name: str, fields: dict[str, Any]) -> sp.csr_array:
    """Takes the arrays of a CSR matrix out of `fields`."""
    if lacking := [f"{name}_{part}" for part in _CSR if f"{name}_{part}" not in fields]:
        raise InputError(f"Its sparse features lack {', '.join(lacking)}.")
    data, indices, indptr, shape = (fields.pop(f"{name}_{part}") for part in _CSR)
    require_room_for_sparse(name, shape := tuple(shape.tolist()))
    places = as_integers(indices, f"{name}_indices"), as_integers(indptr, f"{name}_indptr")
    matrix = sp.csr_array((as_numbers(data, f"{name}_data", np.float32), *places), shape)
    matrix.check_format(full_check=True)
    return matrix


def _array(archive: ZipFile, member: ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = header(stream)
        if dtype.hasobject:
            raise InputError(f"{member.filename} holds pickled Python objects, which are never loaded.")
        if math.prod(shape) * dtype.itemsize > member.file_size:
            raise InputError(f"{member.filename} claims shape {shape}, but holds only {member.file_size:,} bytes.")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
