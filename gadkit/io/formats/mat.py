"""MATLAB files, with one adjacency matrix or with one `net_*` matrix per relation."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from gadkit.errors import InputError
from gadkit.io.formats.fields import (
    FEATURES,
    NODE_FIELDS,
    UNION,
    UNNAMED_RELATION,
    Contents,
    require,
    require_room_for_sparse,
    spelling_in,
    stored_labels,
)
from gadkit.io.formats.mat_check import sound_matrices

_ADJACENCY = ("Network", "A", "adj", UNION)


def read(path: Path) -> Contents:
    fields = _matrices(path)
    for name, matrix in fields.items():
        if sp.issparse(matrix):
            # SciPy trusts a file's indices, and its compiled code would follow them out of bounds. Some releases give
            # COO instead, whose constructor has checked them.
            if matrix.format != "coo":
                matrix.check_format(full_check=True)
            if name in NODE_FIELDS:
                require_room_for_sparse(name, matrix.shape)
                fields[name] = matrix.astype(np.float32)
    num_nodes = require(fields, FEATURES, "features").shape[0]
    matrices = {name: matrix for name, matrix in fields.items() if name.startswith("net_")}
    matrices = matrices or {UNNAMED_RELATION: require(fields, _ADJACENCY, "adjacency matrix")}
    relations = {name: _index(name, matrix, num_nodes) for name, matrix in matrices.items()}
    used = *matrices, UNION, spelling_in(fields, _ADJACENCY) if UNNAMED_RELATION in matrices else ""
    return Contents(fields, relations, stored_labels(fields), used=used)


def _matrices(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        version, _ = scipy.io.matlab.matfile_version(file)
        if version != 1:
            raise InputError("Of MATLAB's formats, only 5 to 7 are read; save it again with the option -v7.")
        names = sound_matrices(path.read_bytes())
        stored = scipy.io.loadmat(file, variable_names=names)
    return {name: stored[name] for name in names}


def _index(name: str, matrix: Any, num_nodes: int) -> np.ndarray:
    if matrix.shape != (num_nodes, num_nodes):
        raise InputError(f"The matrix of {name!r} has shape {matrix.shape}, but the features have {num_nodes} rows.")
    return np.stack(matrix.nonzero())
