"""A recipe's parts as one module, and the passes through them."""

import math
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import cast

import torch
from torch import Tensor, nn

from gadkit.errors import InputError
from gadkit.features.schema import Schema
from gadkit.graph import Graph
from gadkit.graph.transfer import on_host
from gadkit.hooks import BatchSampler, Filter, Loss, Part, Sampler, State
from gadkit.training.dry_run import check_declarations, dry_run
from gadkit.training.recipe import Recipe

# Parts that see only the targets score this many at a time, which bounds their memory.
SCORING_BATCH = 8192


class Network(nn.Module):
    """Runs a recipe in three stretches: fixed parts once per graph, then parts on all nodes, then on the targets."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.slots = {slot: cast(Part, use.factory(**use.settings)) for slot, use in recipe.slots.items()}
        last = [slot for slot, part in self.slots.items() if isinstance(part, Loss) and slot not in recipe.order]
        self.order = [*recipe.order, *last]
        check_declarations(recipe, self.slots, self.order)
        for slot, part in self.slots.items():
            self.add_module(f"{slot}_slot", part)
        self._unstarted: set[str] = set()

    @property
    def sampler(self) -> Sampler:
        return cast(Sampler, self.slots["sampler"])

    @property
    def batch_sampler(self) -> BatchSampler | None:
        return cast(BatchSampler | None, self.slots.get("batches"))

    @property
    def supervised(self) -> bool:
        return any(part.supervised for part in self.slots.values())

    @property
    def reads_labels(self) -> bool:
        return any("labels" in self.slots[slot].reads for slot in self.order)

    @property
    def hops(self) -> float:
        return sum(self.slots[slot].safe_hops for slot in self.order)

    @property
    def batch_hops(self) -> int:
        """A filter that adds no hop may still read a node's own list."""
        return int(max(self.hops, any(isinstance(part, Filter) for part in self.slots.values())))

    @property
    def exact_hops(self) -> float:
        """How far a receptive field must reach to give the whole graph's scores."""
        return _exact_hops(self.parts)

    @property
    def parts(self) -> list[Part]:
        """As they run."""
        return [self.slots[slot] for slot in self.order]

    def step_hops(self, prepared: State) -> float:
        """How far around its targets a training step reads `prepared`. It is infinite if a subgraph will not do."""
        parts = self.parts[self.num_fixed :]
        wide = [part for part in parts if part.needs_all_nodes]
        symmetric = all(relation.structure.symmetric for relation in prepared.relations.values())
        suited = (
            wide
            and all(isinstance(part, Filter | Sampler) for part in wide)
            and (symmetric or all(part.rowwise for part in wide if isinstance(part, Filter)))
            and not any(isinstance(module, nn.modules.batchnorm._BatchNorm) for module in self.modules())
            and not any(name.startswith("edge.") for name in prepared.values)
        )
        return _exact_hops(parts) if suited else math.inf

    def hops_through(self, slot: str, fixed: bool) -> int:
        """Of the parts up to and including this one, with or without the leading fixed ones."""
        return int(
            sum(part.safe_hops for part in self.parts[0 if fixed else self.num_fixed : self.order.index(slot) + 1])
        )

    def build(self, schema: Schema, seed: int) -> None:
        self.num_fixed, self.reads_sides = dry_run(self.recipe, self.slots, self.order, schema, seed)
        on_all_nodes = [at for at, slot in enumerate(self.order, 1) if self.slots[slot].needs_all_nodes]
        self._first_narrow = max([self.num_fixed, *on_all_nodes])
        self._for_targets_only = {at for at in range(len(self.order)) if self._only_targets_read_after(at)}

    def prepare(self, graph: Graph, schema: Schema, seed: int, for_training: bool = False) -> State:
        """The state after the leading fixed parts, from which every pass over this graph starts."""
        state = self.prepare_state(State.of(graph, schema.category_counts, seed), for_training)
        if for_training:
            self.sampler.start(state)
        return state

    def prepare_state(self, state: State, for_training: bool, first: int = 0) -> State:
        self._unstarted = set(self.slots) if for_training else set()
        self.eval()
        self._run(range(first, self.num_fixed), state)
        state.base_relations = state.relations
        return state

    def start_before_first_hop(self, state: State) -> list[Part]:
        """Starts the leading fixed parts that read no neighbour's values. Returns the others."""
        self._unstarted = set(self.order)
        self.eval()
        self._run(takewhile(lambda at: not self.slots[self.order[at]].safe_hops, range(self.num_fixed)), state)
        return [self.slots[slot] for slot in self._unstarted]

    def start_the_rest(self, state: State) -> None:
        self._run(range(self.num_fixed), state)
        state.base_relations = state.relations
        self._run(range(self.num_fixed, self._first_narrow), state)
        self._run(range(self._first_narrow, len(self.order)), state.narrowed())

    def all_started(self) -> None:
        """For a network whose statistics were loaded."""
        self._unstarted = set()

    def batches(self, prepared: State) -> Iterator[Tensor]:
        """One epoch's targets, on the host or on the state's device."""
        batches, empty, sampler = self.sampler.batches(prepared), True, self.recipe.describe("sampler")
        for targets in [batches] if isinstance(batches, Tensor) else batches:
            if not isinstance(targets, Tensor) or targets.dtype != torch.int64 or targets.dim() != 1:
                raise InputError(f"{sampler} must yield int64 tensors of node numbers; a mask will not do.")
            drawn = targets is not prepared.train_nodes
            if drawn and self.supervised and (on_host(prepared.labels)[on_host(targets)] < 0).any():
                raise InputError(f"{sampler} chose nodes without a training label. Draw from state.train_nodes.")
            empty = False
            yield targets
        if empty:
            raise InputError(f"{sampler} yielded no batch.")

    def objective(self, prepared: State, targets: Tensor) -> Tensor:
        state = prepared.for_targets(targets)
        losses = self._run(range(self.num_fixed, self._first_narrow), state)
        losses += self._run(range(self._first_narrow, len(self.order)), state.narrowed())
        return torch.stack(losses).sum()

    def run_through(self, slot: str, prepared: State) -> State:
        """The state in a scoring pass, just after this part has first run."""
        self.eval()
        state, last = prepared.for_targets(prepared.targets), self.order.index(slot) + 1
        self._run(range(self.num_fixed, min(last, self._first_narrow)), state)
        self._run(range(self._first_narrow, last), state := state.narrowed())
        return state

    def scores(self, prepared: State, nodes: Tensor) -> Tensor:
        state = self._scoring_state(prepared, nodes)
        self._run(range(self.num_fixed, self._first_narrow), state)
        scores = []
        for first in range(0, len(nodes), SCORING_BATCH):
            narrow = state.narrowed(slice(first, first + SCORING_BATCH))
            self._run(range(self._first_narrow, len(self.order)), narrow)
            scores.append(cast(Loss, self.slots["loss"]).score(narrow))
        return torch.cat(scores)

    def outputs(self, prepared: State, finish: bool = False, targets: Tensor | None = None) -> State:
        """The state after a scoring pass with these targets, or every node."""
        state = self._scoring_state(prepared, prepared.targets if targets is None else targets)
        for at in range(self.num_fixed, len(self.order)):
            state = state.narrowed() if targets is not None and at == self._first_narrow else state
            if finish:
                self.slots[self.order[at]].finish(state.whole())
            self._run([at], state)
        return state

    def _scoring_state(self, prepared: State, nodes: Tensor) -> State:
        self.eval()
        state = prepared.for_targets(nodes)
        if not self.reads_labels:
            state.labels = torch.full_like(state.labels, -1)
        return state

    def _run(self, positions: Iterable[int], state: State) -> list[Tensor]:
        """Runs the parts at these positions of the order and, in training, returns their weighted losses."""
        losses = []
        for at in positions:
            slot = self.order[at]
            part = self.slots[slot]
            if slot in self._unstarted:
                self._unstarted.remove(slot)
                with torch.no_grad():
                    part.start(state.whole())
            few = len(state.targets) < state.num_nodes
            state.needed = state.targets if few and at in self._for_targets_only else None
            if state.needed is not None:
                # Ops keep no copy of their arguments, so each would wait for a GPU.
                on_host(state.needed)
            state.running(part)
            part.run(state)
            if isinstance(part, Loss) and self.training:
                losses.append(self.recipe.weights.get(slot, 1.0) * part(state.whole()))
            state.running(None)
        return losses

    def _only_targets_read_after(self, at: int) -> bool:
        later = [part for slot in self.order[at + 1 :] if (part := self.slots[slot]).needs_all_nodes]
        if isinstance(self.slots[self.order[at]], Sampler) and len(later) == 1:
            return at >= self.num_fixed and getattr(later[0], "rowwise", False)
        return self.num_fixed <= at == self._first_narrow - 1


def _exact_hops(parts: list[Part]) -> float:
    hops = sum(part.safe_hops for part in parts)
    for at, part in enumerate(parts):
        if isinstance(part, Sampler):
            later = (each for each in parts[at:] if isinstance(each, Filter) and each.safe_hops)
            if math.isinf(part.extra_hops) or any(each.reads_degrees and not each.rowwise for each in later):
                hops += part.extra_hops
    return max(hops, any(isinstance(part, Filter) for part in parts))
