"""Digests that tell whether a saved run still stands for the same data, code and settings."""

import hashlib
import secrets
import sys
from pathlib import Path

import torch

from gadkit.graph import Graph
from gadkit.graph.adjacency import Adjacency
from gadkit.training import Detector, RecipeDetector, Schema


def graph_fingerprint(graph: Graph) -> str:
    tensors = [graph.x, graph.labels, *(nodes for split in graph.splits for nodes in split.parts.values())]
    for name in sorted(graph.relations):
        rows = graph.relations[name].incoming.structure
        tensors += [rows.offsets, rows.columns]
        if isinstance(rows, Adjacency) and rows.weights is not None:
            tensors.append(rows.weights)
    digest = hashlib.sha256(repr(Schema.of(graph)).encode())
    for tensor in tensors:
        digest.update(repr(tensor.shape).encode())
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()


def detector_fingerprint(model: Detector, schema: Schema) -> str:
    """Covers the source of the packages that the detector is made of, so that editing a plugin reruns it."""
    classes = list(type(model).__mro__)
    if isinstance(model, RecipeDetector):
        classes += [base for part in model.unbuilt_network(schema).slots.values() for base in type(part).__mro__]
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
