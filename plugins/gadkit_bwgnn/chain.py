"""The parts that let the authors' hetero form visit one relation after another."""

from gadkit.errors import unknown_name
from gadkit.hooks import Encoder, Sampler, State


class OneRelation(Sampler):
    """Shows nodes their neighbours in the named relation only."""

    extra_hops = 0

    def __init__(self, relation: str) -> None:
        super().__init__()
        self.relation = relation

    def run(self, state: State) -> None:
        if self.relation not in state.base_relations:
            raise unknown_name("relation", self.relation, state.base_relations)
        state.relations = {self.relation: state.base_relations[self.relation]}


class RunningSum(Encoder):
    """Adds `h` to `total`. The `last` one puts the total in place of `h`."""

    writes = ("total", "h")

    def __init__(self, last: bool = False) -> None:
        super().__init__()
        self.last = last

    def run(self, state: State) -> None:
        state["total"] = state["total"] + state["h"] if "total" in state else state["h"]
        if self.last:
            state["h"] = state["total"]
