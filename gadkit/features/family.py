"""A feature family is a filter or encoder without trainable parameters whose outputs are named columns."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from gadkit.hooks import Part, State


class Family(Part):
    """Mix it into a filter or an encoder, as in `class Spread(Family, Filter)`, and give `columns` beside `forward`.

    `hops` is how far a node's columns look. To fit statistics, register buffers in `build` and fill them in `start`;
    the model file keeps them. A family that lists "labels" in `reads` must not read a node's own label.
    """

    # Whether it also runs over the incoming and the outgoing side of a directed relation.
    sides = False
    # Its columns are rounded to multiples of this. Trees would otherwise split on float noise, which depends on the
    # order of the rows. The inputs have unit spread.
    resolution = 2.0**-12

    @property
    def fixed(self) -> bool:
        return True

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        """A name for each column of `forward(...).flatten(1)`.

        Args:
            inputs: the names of the input columns.
            relation: the relation's name, such as "pays" or "incoming pays". Empty for an encoder.
        """
        raise NotImplementedError(f"{type(self).__name__} must define columns(inputs, relation).")

    def candidates(self, state: State) -> Sequence[int] | None:
        """The numbers of the columns that are worth computing over the state's one relation, or None for all.

        It is asked once, on the training graph, with the labelled nodes as targets.
        """
        return None

    def pick(self, state: State, wanted: Sequence[int]) -> Iterator[tuple[Sequence[int], Tensor]]:
        """The `wanted` columns over the state's one relation, in any pieces: their numbers and (targets, n) values.

        By default it computes every column. Override it where fewer cost less.
        """
        # Neither a memo of this relation nor a change in place may reach the next one.
        state = state.apart()
        state["x"] = state["h"] = state["h"].clone(memory_format=torch.contiguous_format)
        self.run(state)
        yield wanted, state.at_targets(self.writes[0]).reshape(len(state.targets), -1)[:, list(wanted)]


def run_by_picking(family: Family, state: State) -> None:
    """`run` for a family that has `pick` and no `forward`: (N, relations, columns), with 0 for a missing value."""
    h, results = state["h"].flatten(1), []
    places, everyone = range(len(family.columns([""] * h.shape[1], ""))), torch.arange(len(h), device=h.device)
    labels = state.labels if "labels" in family.reads else torch.full_like(everyone, -1)
    for name, relation in state.relations.items():
        one = State({"h": h}, {name: relation}, state.relations, labels, everyone[:0], everyone, (), state.seed)
        numbers, pieces = zip(*family.pick(one, places), strict=True)
        order = torch.tensor([place for some in numbers for place in some]).argsort()
        results.append(torch.cat([piece.float() for piece in pieces], 1)[:, order.tolist()].nan_to_num(0))
    state["h"] = torch.stack(results, 1)
