"""Nearest neighbours in one dimension."""

import torch
from torch import Tensor

from gadkit import Relation
from gadkit.graph import on_host


class Line:
    """Some of the nodes, sorted once by their values. The members nearest to one of them form a window around it."""

    def __init__(self, values: Tensor, members: Tensor) -> None:
        """`values` has one number per node, and `members` rise."""
        self.num_nodes, self.members = len(values), members
        # Differences of float32 values would round, and tie where the values do not.
        self.values, order = values[members].double().nan_to_num().sort(stable=True)
        self.nodes, self.seats = members[order], order.argsort()
        self.first_equal = torch.searchsorted(self.values, self.values)
        # Each run of equal values reversed, so that a walk downwards also meets the lower index first.
        last_equal = torch.searchsorted(self.values, self.values, right=True) - 1
        self.mirrored = self.first_equal + last_equal - torch.arange(len(members), device=members.device)

    def __len__(self) -> int:
        return len(self.members)

    def nearest(self, centres: Tensor, counts: Tensor) -> Relation:
        """Links each of the rising `centres`, which are members, to `counts` others. Ties go to the lower index."""
        offsets = counts.new_zeros(self.num_nodes + 1).index_copy_(0, centres + 1, counts).cumsum(0)
        return Relation.from_rows(offsets, self.nearest_members(centres, counts), check=False)

    def nearest_members(self, centres: Tensor, counts: Tensor) -> Tensor:
        """Those others, centre after centre."""
        seats = self.seats[torch.searchsorted(self.members, centres)]
        below = self._count_below(seats, counts)
        owners = torch.repeat_interleave(counts, output_size=int(on_host(counts).sum()))
        # Negative steps lead down from the centre, the others up.
        steps = torch.arange(len(owners), device=owners.device) - (counts.cumsum(0) - counts + below)[owners]
        return self.nodes[self._walk(seats[owners], steps)]

    def _walk(self, seats: Tensor, steps: Tensor) -> Tensor:
        """Where step 0, 1, ... up or -1, -2, ... down leads. Equal values lie upwards; it skips the seat."""
        at = self.first_equal[seats] + steps
        at = (at + (at >= seats)).clamp(0, len(self) - 1)
        return torch.where(steps < 0, self.mirrored[at], at)

    def _count_below(self, seats: Tensor, counts: Tensor) -> Tensor:
        """How many of each seat's nearest have lower values: a binary search for where the two walks balance."""
        centre, lower = self.values[seats], self.first_equal[seats]
        fewest, most = (counts - (len(self) - 1 - lower)).clamp(min=0), counts.minimum(lower)
        for _ in range(int(on_host(counts).max()).bit_length() if len(counts) else 0):
            middle = (fewest + most + 1) // 2
            last_down, next_up = self._walk(seats, torch.stack([-middle, counts - middle]))
            down, up = centre - self.values[last_down], self.values[next_up] - centre
            fits = (down < up) | (down == up) & (self.nodes[last_down] < self.nodes[next_up])
            fewest, most = torch.where(fits, middle, fewest), torch.where(fits, most, fewest.maximum(middle - 1))
        return fewest
