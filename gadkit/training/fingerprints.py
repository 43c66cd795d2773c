"""Digests that tell whether a saved run still stands for the same data, code and settings."""

import hashlib
import secrets
import sys
from collections.abc import Iterable
from pathlib import Path

import torch

from gadkit.features.schema import Schema
from gadkit.graph import Graph, SparseRows, Split
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.mapped import digest_of, take
from gadkit.training.configured import Configured


def graph_fingerprint(graph: Graph) -> str:
    features = [x.offsets, x.columns, x.stored] if isinstance(x := graph.x, SparseRows) else [x]
    tensors = [*features, graph.labels, *(nodes for split in graph.splits for nodes in split.parts.values())]
    for name in sorted(graph.relations):
        rows = graph.relations[name].incoming.structure
        tensors += [rows.offsets, rows.columns]
        if isinstance(rows, Adjacency) and rows.weights is not None:
            tensors.append(rows.weights)
    digest = hashlib.sha256(repr(Schema.of(graph)).encode())
    for tensor in tensors:
        digest.update(f"{tensor.shape} {digest_of(tensor)}".encode())
    return digest.hexdigest()


def outline(model: Configured, graph: Graph, split: Split) -> str:
    """Tells most differences between two runs without a pass over the features or the edges."""
    sample = take(graph.x, torch.arange(0, graph.num_nodes, 1 + graph.num_nodes // 64, device=graph.device))
    digests = [digest_of(tensor) for tensor in (sample, graph.labels, *split.parts.values())]
    return hashlib.sha256(f"{model!r} {graph!r} {Schema.of(graph).relations} {digests}".encode()).hexdigest()


def detector_fingerprint(model: Configured, parts: Iterable[object]) -> str:
    """Covers the source of the packages that the detector is made of, so that editing a plugin reruns it."""
    classes = [base for each in (model, *parts) for base in type(each).__mro__]
    digest = hashlib.sha256(f"{model!r} {model.device} {torch.__version__}".encode())
    for package in sorted({each.__module__.partition(".")[0] for each in classes} - {"builtins", "torch"}):
        source = getattr(sys.modules.get(package), "__file__", None)
        if source is None:
            # Code typed into a notebook cannot be told from its last version.
            return secrets.token_hex()
        main = Path(source)
        for path in sorted(main.parent.rglob("*.py")) if main.name == "__init__.py" else [main]:
            digest.update(path.read_bytes())
    return digest.hexdigest()
