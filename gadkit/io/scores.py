"""Ranked scores as a CSV file."""

import csv
import os
import re
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gadkit.files import atomic_path
from gadkit.graph import Graph, Split
from gadkit.graph.graph import ID_BYTES
from gadkit.graph.mapped import spans

_SIGNED_NUMBER = re.compile(r"[-+](\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def write_scores(
    path: str | os.PathLike[str],
    graph: Graph,
    scores: Tensor,
    flagged: Tensor,
    ranked: Tensor,
    split: Split | None = None,
) -> None:
    """id, score, rank and flagged, most anomalous first. With a split, also label and split, empty where unknown.

    `scores`, `flagged` and `ranked` are (N,). The nodes that are not `ranked` come last.
    With types of node, `type` follows `id`.
    """
    scores, flagged = scores.cpu(), flagged.cpu()
    nodes = scores.argsort(descending=True, stable=True)
    nodes = torch.cat([nodes[ranked[nodes]], nodes[~ranked[nodes]]])
    roles, labels = np.zeros(graph.num_nodes, np.int8), graph.labels.cpu().numpy()
    for code, members in enumerate(split.parts.values() if split else (), 1):
        roles[members.numpy()] = code
    with atomic_path(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(
            [*graph.id_columns(nodes[:0]), "score", "rank", "flagged", *(("label", "split") if split else ())]
        )
        for run in spans(len(nodes), ID_BYTES):
            rows = nodes[run]
            columns: list[Any] = [
                *map(spreadsheet_safe, graph.id_columns(rows).values()),
                scores[rows],
                torch.arange(run.start, run.stop) + 1,
                flagged[rows].int(),
            ]
            if split:
                columns += [
                    np.array(["0", "1", ""], object)[labels[rows.numpy()]],
                    np.array(["", *split.parts], object)[roles[rows.numpy()]],
                ]
            writer.writerows(zip(*(values.tolist() for values in columns), strict=True))


def describe_flags(graph: Graph, flagged: Tensor) -> str:
    count, known = int(flagged.sum()), int((graph.labels.cpu()[flagged.cpu()] == 1).sum())
    kinds = f": {count - known:,} new suspects and {known:,} known anomalies" if known else ""
    return f"Flagged {count:,} of {graph.num_nodes:,} nodes{kinds}."


def row_of_written(graph: Graph, node_id: str) -> int:
    """The row of an id, which may have the apostrophe that `write_scores` gave it."""
    guarded = spreadsheet_safe([node_id[1:]])[0] == node_id
    written = guarded and graph.has_ids and node_id not in graph.own_ids_of(torch.arange(graph.num_nodes))
    return graph.row_of(node_id[1:] if written else node_id)


def spreadsheet_safe(cells: np.ndarray | list[str]) -> np.ndarray:
    """With an apostrophe before whatever a spreadsheet would run as a formula. Signed numbers stay as they are."""
    text = np.array(cells, np.dtypes.StringDType())
    trimmed = np.strings.lstrip(text)
    risky = np.logical_or.reduce([np.strings.startswith(trimmed, mark) for mark in "=+-@"])
    risky[risky] = [not _SIGNED_NUMBER.fullmatch(cell) for cell in trimmed[risky].tolist()]
    text[risky] = np.strings.add("'", text[risky])
    return text
