"""Features as a network can best use them: by their ranks, as trees see them."""

import torch
from torch import Tensor

from gadkit.hooks import Encoder, Natural, State

_KNOTS, _MOST_BIN_COLUMNS = 64, 256
_SAMPLE_VALUES, _VALUES_AT_ONCE = 1 << 22, 1 << 20


class Ranks(Encoder):
    """Each column's normal score Φ⁻¹(r), then its bins clamp(B r - b, 0, 1) for b < B: (N, F) to (N, (1 + B) F).

    r is the value's rank in the training graph, from 0 to 1, interpolated between 64 quantiles. The bins are the
    piecewise linear encoding of Gorishniy et al. (2022). B is `bins`, or less where they would pass 256 columns.
    """

    knots: Tensor
    ranks: Tensor

    def __init__(self, bins: Natural = 8) -> None:
        super().__init__()
        self.bins = bins

    @property
    def fixed(self) -> bool:
        return True

    def build(self, state: State) -> None:
        width = state["h"][0].numel()
        self.register_buffer("knots", torch.zeros(width, _KNOTS))
        self.register_buffer("ranks", torch.full((width, _KNOTS), 0.5))

    def start(self, state: State) -> None:
        h = state["h"].flatten(1)
        rows = torch.randperm(len(h), generator=torch.Generator().manual_seed(state.seed))
        ordered = h[rows[: max(_SAMPLE_VALUES // h.shape[1], 4 * _KNOTS)].to(h.device)].T.contiguous().sort().values
        count = ordered.shape[1]
        knots = ordered[:, torch.linspace(0, count - 1, _KNOTS, device=h.device).round().long()].contiguous()
        # Equal values share their middle rank.
        below, up_to = (torch.searchsorted(ordered, knots, right=right) for right in (False, True))
        self.knots.copy_(knots)
        self.ranks.copy_((below + up_to) / (2 * count))

    def forward(self, h: Tensor) -> Tensor:
        return torch.cat([self._encoded(rows) for rows in h.flatten(1).split(1 + _VALUES_AT_ONCE // len(self.knots))])

    def _encoded(self, h: Tensor) -> Tensor:
        values = h.T.contiguous()
        upper = torch.searchsorted(self.knots, values).clamp_(1, _KNOTS - 1)
        low, high = self.knots.gather(1, upper - 1), self.knots.gather(1, upper)
        way = ((values - low) / (high - low)).nan_to_num_(0).clamp_(0, 1)
        ranks = self.ranks.gather(1, upper - 1).lerp_(self.ranks.gather(1, upper), way).T
        bins = min(self.bins, _MOST_BIN_COLUMNS // h.shape[1])
        ramps = (bins * ranks[:, None] - torch.arange(bins, device=h.device)[:, None]).clamp_(0, 1)
        return torch.cat([torch.special.ndtri(ranks), ramps.flatten(1)], 1)
