"""A recipe's parts as one module, and the passes through them."""

from collections.abc import Iterable, Iterator
from typing import cast

import torch
from torch import Tensor, nn

from gadkit.errors import InputError
from gadkit.graph import Graph
from gadkit.hooks import Loss, Part, Sampler, State
from gadkit.training.recipe import Recipe
from gadkit.training.rehearsal import check_declarations, rehearse
from gadkit.training.schema import Schema

# Parts that see only the targets score this many at a time, which bounds their memory.
_SCORING_BATCH = 8192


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
    def supervised(self) -> bool:
        return any(part.supervised for part in self.slots.values())

    @property
    def reads_labels(self) -> bool:
        return any("labels" in self.slots[slot].reads for slot in self.order)

    @property
    def hops(self) -> float:
        return sum(self.slots[slot].hops for slot in self.order)

    def build(self, schema: Schema, seed: int) -> None:
        self._first_varying = rehearse(self.recipe, self.slots, self.order, schema, seed)
        on_all_nodes = [at for at, slot in enumerate(self.order, 1) if self.slots[slot].needs_all_nodes]
        self._first_narrow = max([self._first_varying, *on_all_nodes])
        self._for_targets_only = {at for at in range(len(self.order)) if self._only_targets_read_after(at)}

    def prepare(self, graph: Graph, schema: Schema, seed: int, for_training: bool = False) -> State:
        """The state after the leading fixed parts, from which every pass over this graph starts."""
        state = State.of(graph, schema.category_counts, seed)
        self._unstarted = set(self.slots) if for_training else set()
        self.eval()
        self._run(range(self._first_varying), state)
        state.base_relations = state.relations
        if for_training:
            self.sampler.start(state)
        return state

    def batches(self, prepared: State) -> Iterator[Tensor]:
        """One epoch's targets."""
        batches, empty, sampler = self.sampler.batches(prepared), True, self.recipe.describe("sampler")
        for targets in [batches] if isinstance(batches, Tensor) else batches:
            if not isinstance(targets, Tensor) or targets.dtype != torch.int64 or targets.dim() != 1:
                raise InputError(f"{sampler} must yield int64 tensors of node numbers; a mask will not do.")
            if self.supervised and (prepared.labels[targets] < 0).any():
                raise InputError(f"{sampler} chose nodes without a training label. Draw from state.train_nodes.")
            empty = False
            yield targets
        if empty:
            raise InputError(f"{sampler} yielded no batch.")

    def objective(self, prepared: State, targets: Tensor) -> Tensor:
        state = prepared.for_targets(targets)
        losses = self._run(range(self._first_varying, self._first_narrow), state)
        losses += self._run(range(self._first_narrow, len(self.order)), state.narrowed())
        return torch.stack(losses).sum()

    def scores(self, prepared: State, nodes: Tensor) -> Tensor:
        state = self._scoring_state(prepared, nodes)
        self._run(range(self._first_varying, self._first_narrow), state)
        scores = []
        for first in range(0, len(nodes), _SCORING_BATCH):
            narrow = state.narrowed(slice(first, first + _SCORING_BATCH))
            self._run(range(self._first_narrow, len(self.order)), narrow)
            scores.append(cast(Loss, self.slots["loss"]).score(narrow))
        return torch.cat(scores)

    def outputs(self, prepared: State, finish: bool = False) -> State:
        """The state after a scoring pass with every node as a target."""
        state = self._scoring_state(prepared, prepared.targets)
        for at in range(self._first_varying, len(self.order)):
            if finish:
                self.slots[self.order[at]].finish(state)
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
                    part.start(state)
            few = len(state.targets) < state.num_nodes
            state.needed = state.targets if few and at in self._for_targets_only else None
            part.run(state)
            if isinstance(part, Loss) and self.training:
                losses.append(self.recipe.weights.get(slot, 1.0) * part(state))
        return losses

    def _only_targets_read_after(self, at: int) -> bool:
        later = [part for slot in self.order[at + 1 :] if (part := self.slots[slot]).needs_all_nodes]
        if isinstance(self.slots[self.order[at]], Sampler) and len(later) == 1:
            return at >= self._first_varying and getattr(later[0], "rowwise", False)
        return self._first_varying <= at == self._first_narrow - 1
