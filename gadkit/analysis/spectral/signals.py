"""A graph's features as signals whose energy means something: no missing values, no category codes, no zero columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gadkit.errors import InputError, unknown_name
from gadkit.graph import FeatureStore, Graph
from gadkit.graph.mapped import blocks

CATEGORY_VALUES = 8
# Bounds the working memory, which is a few chunks, whatever the number of features.
_CHUNK_VALUES = 2**24
_CHUNK_WIDTHS = (4, 128)


class Signal(NamedTuple):
    """A numeric column, or the indicator of one code of a categorical column."""

    name: str
    column: int
    code: int = -1


@dataclass(frozen=True)
class GraphSignals:
    x: Tensor
    members: tuple[Signal, ...]
    skipped: tuple[str, ...]

    @classmethod
    def of(cls, graph: Graph, features: Sequence[str | int] | None = None) -> "GraphSignals":
        names = graph.feature_names or tuple(f"x{column}" for column in range(graph.num_features))
        column_of = {name: column for column, name in enumerate(names)}
        nonzero = torch.stack([(rows.abs() > 0).any(0) for rows in blocks(graph.x)]).any(0).tolist()
        members, skipped = [], []
        for name in chosen("feature", features, names):
            column = column_of[name]
            if name in graph.categories:
                found = _indicators(name, column, FeatureStore(graph.x).columns([column])[:, 0], graph.categories[name])
            else:
                found = [Signal(name, column)] if nonzero[column] else []
            members += found
            skipped += [] if found else [name]
        if not members:
            raise InputError("Every chosen feature is zero or missing on all nodes, so none has a spectrum.")
        return cls(graph.x, tuple(members), tuple(skipped))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(signal.name for signal in self.members)

    def chunks(self, nodes: Tensor | None = None) -> Iterator[Tensor]:
        """(nodes, a few signals) at a time. Missing values take the column's mean, and its largest magnitude is 1."""
        width = min(max(_CHUNK_VALUES // len(self.x), _CHUNK_WIDTHS[0]), _CHUNK_WIDTHS[1])
        for start in range(0, len(self.members), width):
            _, columns, codes = zip(*self.members[start : start + width], strict=True)
            distinct, places = torch.tensor(columns, device=self.x.device).unique(return_inverse=True)
            values = FeatureStore(self.x).columns(distinct)[:, places]
            values = values if nodes is None else values[nodes]
            wanted, missing = values.new_tensor(codes), values.isnan()
            values = torch.where(wanted >= 0, values == wanted, values).masked_fill_(missing, 0)
            # Shares of energy do not depend on scale, and squares of raw values can overflow.
            largest = values.abs().amax(0)
            values /= torch.where(largest > 0, largest, 1)
            yield torch.where(missing, values.sum(0) / (~missing).sum(0).clamp(min=1), values)


def chosen(kind: str, wanted: Iterable[str | int] | None, known: Sequence[str]) -> list[str]:
    """The wanted names, each once. A number is a position, and None means all."""
    if wanted is None:
        return list(known)
    by_key: dict[str | int, str] = dict(enumerate(known))
    by_key.update((str(position), name) for position, name in enumerate(known))
    by_key.update((name, name) for name in known)
    keys = [wanted] if isinstance(wanted, str | int) else list(wanted)
    for key in keys:
        if key not in by_key:
            raise unknown_name(kind, key, known)
    if not keys:
        raise InputError(f"The list of {kind}s is empty; pass None for all.")
    return list(dict.fromkeys(by_key[key] for key in keys))


def _indicators(name: str, column: int, codes: Tensor, values: Sequence[str]) -> list[Signal]:
    counts = torch.bincount(codes[~codes.isnan()].long()).tolist()
    commonest = sorted((-count, values[code], code) for code, count in enumerate(counts) if count)
    return [Signal(f"{name}={value}", column, code) for _, value, code in commonest[:CATEGORY_VALUES]]
