"""The bandit that tunes each relation's keep-fraction."""

import torch
from torch import Tensor, nn

from gadkit import ranks

_WINDOW, _SETTLED = 10, 2
_UNSEEN = -1.0


class Controller(nn.Module):
    """After each epoch, a fraction rises by `step` if its relation's mean distance did not grow, and else falls.

    With `stopping`, it is frozen once its last ten rewards add up to at most 2 in absolute value.
    """

    fractions: Tensor
    previous: Tensor
    # The latest rewards, oldest first; zero where there has been none yet.
    rewards: Tensor

    def __init__(self, num_relations: int, fraction: float, step: float, stopping: bool) -> None:
        super().__init__()
        self.step, self.stopping = step, stopping
        self.register_buffer("fractions", torch.full((num_relations,), fraction, dtype=torch.float64))
        self.register_buffer("previous", torch.full_like(self.fractions, _UNSEEN))
        self.register_buffer("rewards", self.fractions.new_zeros(num_relations, _WINDOW))
        self._observed: list[Tensor] = []

    @property
    def frozen(self) -> Tensor:
        return self.rewards.all(1) & (self.rewards.sum(1).abs() <= _SETTLED) & self.stopping

    def observe(self, totals: Tensor, counts: Tensor) -> None:
        """Take, per relation, the sum of one batch's distances and their number."""
        self._observed.append(torch.stack([totals.double(), counts.double()]))

    def end_epoch(self) -> None:
        if not self._observed:
            return
        observed, self._observed = torch.stack(self._observed), []
        if (together := ranks.current()) is not None:
            # Each rank has seen its share of every batch.
            observed = together.gather(observed[None], [1] * together.size).sum(0)
        totals, counts = observed.unbind(1)
        # A batch without anomalies gives NaN, and is skipped.
        distances = (totals / counts).nanmean(0)
        acting = (self.previous != _UNSEEN) & ~self.frozen & ~distances.isnan()
        rewards = 2 * (distances <= self.previous).double() - 1
        # Rounding keeps many steps from drifting across 0 or 1.
        moved = (self.fractions + self.step * rewards).round(decimals=12)
        self.fractions.copy_(
            moved.masked_fill(moved > 1, 0.999).masked_fill(moved < 0, 0.001).where(acting, self.fractions)
        )
        self.rewards.copy_(torch.cat([self.rewards[:, 1:], rewards[:, None]], 1).where(acting[:, None], self.rewards))
        self.previous.copy_(self.previous.where(distances.isnan(), distances))
