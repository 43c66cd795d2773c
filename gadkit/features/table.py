"""A model's columns for other tools."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gadkit.features.pipeline import Pipeline
from gadkit.files import atomic_path
from gadkit.graph import FeatureStore, Graph
from gadkit.graph.mapped import release

_VALUES_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class FeatureTable:
    """One row per node, in node order. Converted, it has `id` and any `type` first, and categories as text.

    Attributes:
        names: the C columns' names, which are distinct.
        values: (N, C) float32 on the host, with NaN for a missing value.
        categories: for each categorical column, by name, what its codes stand for.
    """

    graph: Graph
    names: list[str]
    values: Tensor
    categories: dict[str, list[str]]

    @classmethod
    def of(cls, pipeline: Pipeline, graph: Graph, groups: Iterator[tuple[Tensor, Graph]]) -> "FeatureTable":
        """`groups` divides the graph's rows, and gives each part the aligned graph with the labels that it may read."""
        values, own = FeatureStore(graph.x).table(graph.num_nodes, pipeline.width), pipeline.own
        for nodes, prepared in groups:
            for run, rows in pipeline.chunks(prepared, nodes.to(prepared.device), out_of_fold=True):
                values[nodes[run].cpu()] = torch.from_numpy(rows.values)
        named = {pipeline.names[at]: own.names[pipeline.own_columns[at]] for at in pipeline.categorical}
        return cls(graph, pipeline.names, values, {name: own.schema.categories[of] for name, of in named.items()})

    def to_arrow(self) -> Any:
        """A `pyarrow.Table`."""
        return self._rows(0, len(self.values))

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def to_polars(self) -> Any:
        import polars

        return polars.from_arrow(self.to_arrow())

    def write_parquet(self, path: str | os.PathLike[str]) -> None:
        """Atomically, and a bounded number of rows at a time."""
        from pyarrow.parquet import ParquetWriter

        step = max(1, _VALUES_AT_ONCE // len(self.names))
        with atomic_path(path) as draft, ParquetWriter(draft, self._rows(0, 1).schema) as writer:
            for first in range(0, len(self.values), step):
                writer.write_table(self._rows(first, min(first + step, len(self.values))))
                release()

    def _rows(self, first: int, last: int) -> Any:
        import pyarrow as pa

        ids = self.graph.id_columns(torch.arange(first, last, device="cpu"))
        columns = {name: pa.array(text.tolist(), pa.string()) for name, text in ids.items()}
        for name, values in zip(self.names, self.values[first:last].T.numpy(), strict=True):
            column = pa.array(values, mask=np.isnan(values))
            if name in self.categories:
                column = pa.DictionaryArray.from_arrays(column.cast(pa.int32()), self.categories[name])
            columns[name] = column
        return pa.table(columns)

    def __repr__(self) -> str:
        return f"FeatureTable({len(self.values):,} nodes, {len(self.names):,} columns)"
