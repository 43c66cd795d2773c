"""Ranked scores as a CSV file."""

import csv
import os
import re

import numpy as np
import torch
from torch import Tensor

from gadkit.files import atomic_path
from gadkit.graph import Graph, Split

_SIGNED_NUMBER = re.compile(r"[-+](\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def write_scores(
    path: str | os.PathLike[str], graph: Graph, scores: Tensor, threshold: float, split: Split | None = None
) -> None:
    """id, score, rank and flagged, most anomalous first. With a split, also label and split, empty where unknown."""
    ordered, nodes = scores.cpu().sort(descending=True, stable=True)
    columns: dict[str, Tensor | np.ndarray] = {
        "id": spreadsheet_safe(graph.ids_of(nodes)),
        "score": ordered,
        "rank": torch.arange(1, len(nodes) + 1),
        "flagged": (ordered > threshold).int(),
    }
    if split is not None:
        roles = np.full(graph.num_nodes, "", dtype=object)
        for name, members in split.parts.items():
            roles[members.numpy()] = name
        columns |= {"label": np.array(["0", "1", ""], dtype=object)[graph.labels.cpu()[nodes].numpy()]}
        columns |= {"split": roles[nodes.numpy()]}
    with atomic_path(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(zip(*(values.tolist() for values in columns.values()), strict=True))


def row_of_written(graph: Graph, node_id: str) -> int:
    """The row of an id, which may have the apostrophe that `write_scores` gave it."""
    guarded = spreadsheet_safe([node_id[1:]])[0] == node_id
    return graph.row_of(node_id[1:] if guarded and graph.ids is not None and node_id not in graph.ids else node_id)


def spreadsheet_safe(cells: np.ndarray | list[str]) -> np.ndarray:
    """With an apostrophe before whatever a spreadsheet would run as a formula. Signed numbers stay as they are."""
    text = np.array(cells, np.dtypes.StringDType())
    trimmed = np.strings.lstrip(text)
    risky = np.logical_or.reduce([np.strings.startswith(trimmed, mark) for mark in "=+-@"])
    risky[risky] = [not _SIGNED_NUMBER.fullmatch(cell) for cell in trimmed[risky].tolist()]
    text[risky] = np.strings.add("'", text[risky])
    return text
