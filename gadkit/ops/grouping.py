"""A relation's rows split by group, in which a grouped mean and its gradient are plain sums."""

from functools import cached_property

from torch import Tensor

from gadkit.errors import InputError
from gadkit.graph.adjacency import Adjacency
from gadkit.graph.handles import Structure
from gadkit.graph.transfer import borrowed, on_both, on_host
from gadkit.ops.backend import launch
from gadkit.ops.memory import empty
from gadkit.ops.spmm import degree_power, scaled_spmm, spmm


def checked_groups(groups: Tensor, num_groups: int) -> Tensor:
    lowest, highest = on_host(borrowed(groups)).aminmax()
    if lowest < 0 or highest >= num_groups:
        node = int(groups.argmin() if lowest < 0 else groups.argmax())
        raise InputError(f"groups must lie between 0 and {num_groups - 1}; node {node} has {groups[node]}.")
    return groups


class Grouping:
    """A structure keeps its latest one. `self_group` is -1 for none."""

    def __init__(self, groups: Tensor, num_groups: int, self_group: int) -> None:
        self.given, self.num_groups, self.self_group = on_both(Tensor.clone, groups), num_groups, self_group
        self._rows: Adjacency | None = None
        self._readers: tuple[Adjacency, Tensor] | None = None

    @classmethod
    def of(cls, structure: Structure, groups: Tensor, num_groups: int, self_group: int) -> "Grouping":
        last = structure.cache.get(cls)
        if not (last and (last.num_groups, last.self_group) == (num_groups, self_group) and last.holds(groups)):
            structure.cache[cls] = last = cls(groups, num_groups, self_group)
        return last

    def holds(self, groups: Tensor) -> bool:
        return on_host(self.given).equal(on_host(groups))

    @cached_property
    def groups(self) -> Tensor:
        return checked_groups(self.given, self.num_groups).int()

    def means(self, adjacency: Adjacency, x: Tensor) -> tuple[Tensor, Tensor]:
        """(N × groups, F) means and the number of nodes in each, on a CPU."""
        if self._rows is None:
            offsets = adjacency.offsets.new_zeros(adjacency.num_nodes * self.num_groups + 1)
            columns = empty(self.groups, adjacency.num_entries + adjacency.num_nodes * (self.self_group >= 0))
            old = {"offsets": adjacency.offsets, "columns": adjacency.columns, "groups": self.groups}
            new = {"new_ends": offsets[1:], "new_columns": columns}
            launch("regroup", x.device, num_groups=self.num_groups, self_group=self.self_group, **old, **new)
            self._rows = Adjacency(offsets, columns)
        return spmm(self._rows, x, None, degree_power(self._rows, -1, False)), self._rows.counts.int()

    def collect(self, adjacency: Adjacency, gradient: Tensor, counts: Tensor) -> Tensor:
        """(N, F): what each node is owed of the (N × groups, F) gradient of its readers' one-hop means."""
        if self._readers is None:
            readers = adjacency.transposed
            columns = self.groups.repeat_interleave(readers.counts, output_size=readers.num_entries)
            columns.add_(readers.columns, alpha=self.num_groups)
            self._readers = Adjacency(readers.offsets, columns), 1 / counts.flatten().clamp(min=1)
        return scaled_spmm(self._readers[0], gradient, self._readers[1], None, False)
