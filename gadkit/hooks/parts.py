"""The four kinds of part. Constructors only store settings; `build` makes the parameters."""

import inspect
import math
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from gadkit.graph import Graph, Relation
from gadkit.hooks.state import State
from gadkit.hooks.steps import Subgraph


class Part(nn.Module):
    """An author gives `reads`, `writes`, `hops` and `forward`. The rest is derived, or safe as it is."""

    kind: ClassVar[str]
    # The values that `forward` takes and returns. A recipe in which one is read but never written is refused.
    reads: tuple[str, ...] = ("h",)
    writes: tuple[str, ...] = ("h",)
    # Whether training needs labels of both classes.
    supervised = False
    # How far along edges a node's output looks; `math.inf` for the whole graph.
    hops: float = 0
    # How far gadkit has seen it look on a small graph.
    measured_hops: float = 0

    @property
    def safe_hops(self) -> float:
        """How far gadkit reads for it. `hops` itself stays as it is, since `forward` may count by it."""
        return max(self.hops, self.measured_hops)

    @cached_property
    def needs_all_nodes(self) -> bool:
        """Whether the part must see node values for every node, and not only for the targets."""
        return self.safe_hops > 0

    @property
    def fixed(self) -> bool:
        """Whether the same input always gives the same output. A recipe's leading fixed parts run once per graph."""
        return False

    def build(self, state: State) -> None:
        """Create parameters and buffers. The state is a tiny made-up one with the real widths and relation names."""

    def start(self, state: State) -> None:
        """Learn statistics into buffers, just before this part's first run on the training graph."""

    def run(self, state: State) -> None:
        """Read from the state and write to it. `self.training` tells training from scoring."""

    def end_epoch(self, epoch: int) -> None:
        """Act once epoch number `epoch`, counted from 0, has trained and before it is validated."""

    def finish(self, state: State) -> None:
        """Learn statistics into buffers after training, in one scoring pass with every node as a target."""

    def _inputs(self, state: State, skipped: int = 0) -> list[Any]:
        """As many of `reads` as `forward` has required arguments, after the first `skipped`."""
        names = self.reads[: _required_arguments(type(self).forward) - skipped]
        # Only a part that reads edges may see labels, since an encoder would see nothing but the node's own.
        return [state.labels if name == "labels" and skipped else state[name] for name in names]

    def _write(self, state: State, result: Any) -> None:
        several = isinstance(result, tuple) and len(self.writes) > 1
        for name, value in zip(self.writes, result, strict=True) if several else [(self.writes[0], result)]:
            state[name] = value


@cache
def _required_arguments(method: Callable[..., Any]) -> int:
    """Besides `self`, and at least one."""
    _, *parameters = inspect.signature(method).parameters.values()
    return sum(each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters) or 1


class Sampler(Part):
    """Chooses each training step's targets, in `batches`, or the neighbours that nodes see.

    For those, `forward(relation, *reads)` returns what is left of each relation, or `run` replaces `state.relations`.
    """

    kind = "sampler"
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    chooses: Literal["targets", "neighbours", "batches"] = "targets"
    needs_all_nodes = True
    # For a choice of neighbours, how much further a later Laplacian looks through it: 0 if it keeps all degrees, and 2
    # if a node chooses by its own list and its members' values. `math.inf` has a few nodes scored by a full pass.
    extra_hops: float = math.inf

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        runs = cls.run is not Sampler.run or cls.forward is not Sampler.forward
        if runs and cls.chooses == "targets" and cls.batches is Sampler.batches:
            cls.chooses = "neighbours"

    def run(self, state: State) -> None:
        inputs = self._inputs(state, skipped=1)
        state.relations = {name: self(relation, *inputs) for name, relation in state.relations.items()}
        for chosen in state.relations.values():
            if not isinstance(chosen, Relation):
                raise TypeError(f"forward must return a Relation, got {chosen!r}.")

    def batches(self, state: State) -> Iterable[Tensor]:
        """One epoch's targets, drawn from `state.train_nodes`."""
        yield state.train_nodes


class BatchSampler(Sampler):
    """Cuts the graph into mini-batches, beside the sampler that chooses the targets. Its state is the whole graph's."""

    chooses = "batches"

    def split(self, state: State, targets: Tensor) -> Iterable[Tensor]:
        """The targets of each step that takes the place of one."""
        raise NotImplementedError

    def field(self, graph: Graph, targets: Tensor, hops: int, seed: int, sides: bool) -> Subgraph:
        """What the other parts see. `self.training` tells training, where each step has its own seed, from scoring."""
        raise NotImplementedError

    def most_nodes(self, hops: int, relations: int) -> int:
        """How large a field may grow in scoring."""
        return 1 << 15


class Encoder(Part):
    """Maps each node's values to new ones, in `forward(*reads)`. It never touches an edge."""

    kind = "encoder"

    def run(self, state: State) -> None:
        self._write(state, self(*self._inputs(state)))


class Filter(Part):
    """Moves values along the edges of one relation, in `forward(relation, *reads)`, through `gadkit.ops`.

    In a recipe it is applied to each relation in turn: (N, ...) becomes (N, relations, ...).
    """

    kind = "filter"
    needs_all_nodes = True
    hops: float = 1
    # The next two are hints that only save time.
    # Whether a node's output depends on its own list of neighbours only, and not on their degrees.
    rowwise = False
    # Whether it reads the degrees of neighbours, or who lists a node, as a Laplacian does. A rowwise filter does not.
    reads_degrees = True

    @property
    def fixed(self) -> bool:
        learns = type(self).end_epoch is not Part.end_epoch or type(self).finish is not Part.finish
        return not learns and next(self.parameters(), None) is None

    def forward(self, relation: Relation, h: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define forward(relation, h) or run(state).")

    def run(self, state: State) -> None:
        self._write(state, self.over_relations(state, *self._inputs(state, skipped=1)[1:]))

    def over_relations(self, state: State, *arguments: object) -> Any:
        h = state.labels if self.reads[0] == "labels" else state[self.reads[0]].flatten(1)
        outputs = [self(relation, h, *arguments) for relation in state.relations.values()]
        return tuple(map(_stacked, zip(*outputs, strict=True))) if isinstance(outputs[0], tuple) else _stacked(outputs)


def _stacked(outputs: Any) -> Tensor:
    if not isinstance(outputs[0], Tensor):
        raise TypeError(f"forward must return a tensor, got {outputs[0]!r}.")
    return outputs[0][:, None] if len(outputs) == 1 else torch.stack(outputs, 1)


class Loss(Part):
    """Turns outputs into an objective, in `forward(state)`. One loss of a recipe also gives the anomaly score."""

    kind = "loss"
    reads: tuple[str, ...] = ("logits",)
    writes: tuple[str, ...] = ()
    supervised = True

    def score(self, state: State) -> Tensor:
        """One number per target; higher is more anomalous. Log-odds are best, since they do not saturate."""
        raise NotImplementedError(f"{type(self).__name__} gives no anomaly score.")
