"""MATLAB files, with one adjacency matrix or with one `net_*` matrix per relation."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from gadkit.errors import InputError
from gadkit.io.formats.fields import FEATURES, UNION, UNNAMED_RELATION, Contents, require, stored_labels

_ADJACENCY = ("Network", "A", "adj", UNION)
# Amazon.mat stores its first users, who have too few votes to be labelled, as normal.
_AMAZON_RELATIONS = {"net_upu", "net_usu", "net_uvu"}
_AMAZON_NODES = 11_944
_AMAZON_UNLABELLED = 3_305


def read(path: Path) -> Contents:
    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            raise InputError("MATLAB's format 7.3 is not supported; save it again with the option -v7.")
        fields = {name: value for name, value in scipy.io.loadmat(file).items() if not name.startswith("__")}
    for matrix in filter(sp.issparse, fields.values()):
        # SciPy trusts a file's indices, and its compiled code would follow them out of bounds.
        matrix.check_format(full_check=True)
    num_nodes = require(fields, FEATURES, "features").shape[0]
    matrices = {name: matrix for name, matrix in fields.items() if name.startswith("net_")}
    matrices = matrices or {UNNAMED_RELATION: require(fields, _ADJACENCY, "adjacency matrix")}
    labels = stored_labels(fields)
    is_amazon = set(matrices) == _AMAZON_RELATIONS and labels is not None and labels.shape == (_AMAZON_NODES,)
    if labels is not None and is_amazon and not labels[:_AMAZON_UNLABELLED].any():
        labels = np.where(np.arange(_AMAZON_NODES) < _AMAZON_UNLABELLED, -1.0, labels)
    return Contents(fields, {name: _index(name, matrix, num_nodes) for name, matrix in matrices.items()}, labels)


def _index(name: str, matrix: Any, num_nodes: int) -> np.ndarray:
    if matrix.shape != (num_nodes, num_nodes):
        raise InputError(f"The matrix of {name!r} has shape {matrix.shape}, but the features have {num_nodes} rows.")
    return np.stack(matrix.nonzero())
