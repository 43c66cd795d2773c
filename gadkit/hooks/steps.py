"""Training steps that see only the subgraph around their targets, and parts that need more than that."""

from collections.abc import Callable, Hashable
from typing import Protocol, TypeVar, runtime_checkable

from torch import Tensor

from gadkit.graph import Graph
from gadkit.hooks.state import State

T = TypeVar("T")


class Subgraph(Protocol):
    """An `ops.ReceptiveField`."""

    @property
    def nodes(self) -> Tensor: ...

    @property
    def targets(self) -> Tensor: ...

    @property
    def graph(self) -> Graph: ...


class Step(Protocol):
    """A step whose subgraph is yet to be cut out, as one part sees it."""

    @property
    def whole(self) -> State:
        """The whole graph's labels and relations on the host, with this step's targets."""

    def affords(self, nodes: Tensor) -> bool:
        """Whether these nodes are few enough to be read in every step."""

    def include(self, nodes: Tensor) -> None:
        """Adds nodes to the subgraph, with all that a target's neighbour has. They join `state.companions`."""

    def survey(self, name: str, nodes: Tensor, summarise: Callable[[Tensor], T]) -> T:
        """What `summarise` makes of a node value's rows for `nodes`, as they are just after this part has run.

        The values come from a scoring pass. That is repeated at the start of each epoch, and then whenever the steps
        since have cost about as much.
        """

    def memo(self, key: Hashable, compute: Callable[[State], object]) -> None:
        """Computes from the subgraph's state on the host what `state.memo(key, ...)` then finds on the device."""


@runtime_checkable
class Planning(Protocol):
    def plan(self, step: Step) -> None:
        """Called before each step that sees only a subgraph."""
