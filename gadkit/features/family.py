"""A feature family is a filter or encoder without trainable parameters whose outputs are named columns."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from gadkit.graph import Relation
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

    def candidates(self, inputs: int, relation: Relation) -> Sequence[int] | None:
        """The numbers of the columns that are worth computing over this relation, or None for all."""
        return None

    def pick(self, state: State, wanted: Sequence[int]) -> Iterator[tuple[Sequence[int], Tensor]]:
        """The `wanted` columns over the state's one relation, in any pieces: their numbers and (targets, n) values.

        By default it computes every column. Override it where fewer cost less.
        """
        state = state.for_targets(state.targets)
        state["x"] = state["h"] = state["h"].contiguous()
        self.run(state)
        yield wanted, state.at_targets(self.writes[0]).reshape(len(state.targets), -1)[:, list(wanted)]
