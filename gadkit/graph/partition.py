"""One rank's range of a relation's rows. Node values have those rows only, and ops fetch the rest as they need it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

import torch
from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.cliques import Cliques
from gadkit.graph.lists import Lists, Merged, spilled
from gadkit.ranks import Ranks


@dataclass(frozen=True)
class Partition:
    ranks: Ranks
    # Rank r owns the nodes from bounds[r] up to bounds[r + 1].
    bounds: tuple[int, ...]
    device: torch.device
    # Makes what brings the sums over the rows of other ranks.
    exchange: Callable[["Partitioned"], Any]

    @property
    def own(self) -> slice:
        return slice(*self.bounds[self.ranks.rank : self.ranks.rank + 2])

    @property
    def nodes(self) -> Tensor:
        return torch.arange(self.own.start, self.own.stop)

    def owners(self, nodes: Tensor) -> Tensor:
        return torch.bucketize(nodes, nodes.new_tensor(self.bounds[1:]), right=True)


@dataclass(frozen=True, eq=False)
class Partitioned:
    whole: Lists | Cliques
    partition: Partition
    # For one side of a directed relation: the other side, and the relation itself.
    others: tuple[Lists, Lists] | None = None
    cache: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    # The ops apply the whole's.
    weights = None

    @property
    def num_nodes(self) -> int:
        return self.partition.own.stop - self.partition.own.start

    @property
    def device(self) -> torch.device:
        return self.partition.device

    @property
    def symmetric(self) -> bool:
        return self.whole.symmetric

    @cached_property
    def degree(self) -> Tensor:
        return self.whole.degree_of(self.partition.nodes).to(self.device)

    @cached_property
    def num_entries(self) -> int:
        """Of all ranks, so that they take the same branches."""
        return self.gathered.num_entries

    @cached_property
    def gathered(self) -> Adjacency | Cliques:
        return self.whole if isinstance(self.whole, Adjacency | Cliques) else spilled(self.whole)

    @property
    def transposed(self) -> "Partitioned":
        return self if self.symmetric else self._transposed

    @property
    def symmetrised(self) -> "Partitioned":
        return self if self.symmetric else self._symmetrised

    @cached_property
    def _transposed(self) -> "Partitioned":
        return Partitioned(self.others[0] if self.others else self.gathered.transposed, self.partition)

    @cached_property
    def _symmetrised(self) -> "Partitioned":
        return Partitioned(self.others[1] if self.others else self.gathered.symmetrised, self.partition)

    def explicit(self, limit: int, seed: int) -> "Partitioned":
        return replace(self, whole=self.whole.ring(limit, seed)) if isinstance(self.whole, Cliques) else self

    def refuse(self) -> NoReturn:
        raise InputError("On a partitioned graph, only sums, means and polynomials can read the edges.")

    @classmethod
    def merged(cls, parts: Sequence["Partitioned"]) -> "Partitioned":
        """Of `explicit` ones."""
        wholes: list[Any] = [part.whole for part in parts]
        return cls(Merged([(each, 1) for each in wholes]), parts[0].partition)
