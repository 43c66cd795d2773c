"""The bandit that tunes each relation's keep-fraction."""

import torch
from torch import Tensor, nn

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

    def observe(self, distances: Tensor) -> None:
        """Take one batch's mean distance per relation."""
        self._observed.append(distances.double())

    def end_epoch(self) -> None:
        if not self._observed:
            return
        distances, self._observed = torch.stack(self._observed).mean(0), []
        acting = (self.previous != _UNSEEN) & ~self.frozen
        rewards = 2 * (distances <= self.previous).double() - 1
        # Rounding keeps many steps from drifting across 0 or 1.
        moved = (self.fractions + self.step * rewards).round(decimals=12)
        self.fractions[acting] = moved.masked_fill(moved > 1, 0.999).masked_fill(moved < 0, 0.001)[acting]
        self.rewards[acting] = torch.cat([self.rewards[:, 1:], rewards[:, None]], 1)[acting]
        self.previous.copy_(distances)
