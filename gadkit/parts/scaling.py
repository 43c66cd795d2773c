"""Makes raw features fit for a network."""

from typing import Literal

import torch
from torch import Tensor

from gadkit.graph.mapped import spans, take
from gadkit.hooks import Count, Encoder, State
from gadkit.ops.memory import empty

Scaling = Literal["robust", "if-needed", "standard", "min-max", "row-sum", "raw"]

_SAMPLE_ROWS, _SAMPLE_VALUES = 200_000, 1 << 24
_BLOCK_VALUES = 1 << 17


def sample_rows(x: Tensor, seed: int) -> Tensor:
    """The rows from which statistics are learned, rising."""
    count = min(_SAMPLE_ROWS, max(10_000, _SAMPLE_VALUES // x.shape[1]))
    if len(x) <= count:
        return torch.arange(len(x), device=x.device)
    return torch.randperm(len(x), generator=torch.Generator().manual_seed(seed))[:count].sort().values.to(x.device)


class Scale(Encoder):
    """Fills missing values with the column's median, scales numbers, and turns categories into indicator columns.

    `robust` is asinh((x - median) / spread), standardised, which tames heavy tails; `standard` and `min-max` work per
    column; `row-sum` is x / (sum |x| + 0.01) per row; `if-needed` is `robust` unless all numbers lie from -1 to
    1 already. The result replaces both `x` and `h`.
    """

    reads = ("x",)
    writes = ("x", "h")

    numeric: Tensor
    median: Tensor
    spread: Tensor
    centre: Tensor
    unit: Tensor
    scaled_already: Tensor
    indicator_columns: Tensor
    indicator_codes: Tensor

    def __init__(self, method: Scaling = "robust", indicators_per_column: Count = 32) -> None:
        super().__init__()
        self.method, self.indicators_per_column = method, indicators_per_column

    @property
    def fixed(self) -> bool:
        return True

    @property
    def _applied(self) -> Scaling:
        if self.method != "if-needed":
            return self.method
        return "raw" if self.scaled_already else "robust"

    def build(self, state: State) -> None:
        counts = torch.tensor(state.category_counts)
        self.register_buffer("numeric", (counts == 0).nonzero()[:, 0])
        for name, neutral in (("median", 0.0), ("spread", 1.0), ("centre", 0.0), ("unit", 1.0)):
            self.register_buffer(name, torch.full((len(self.numeric),), neutral))
        self.register_buffer("indicator_columns", torch.repeat_interleave(counts.clamp(max=self.indicators_per_column)))
        self.register_buffer("scaled_already", torch.tensor(False))
        self.register_buffer("indicator_codes", torch.zeros(len(self.indicator_columns)))

    def start(self, state: State) -> None:
        x = take(state["x"], sample_rows(state["x"], state.seed)).to(self.median.device)
        for column in self.indicator_columns.unique().tolist():
            slots, codes = self.indicator_columns == column, x[:, column]
            counts = torch.bincount(codes[~codes.isnan()].long(), minlength=state.category_counts[column])
            self.indicator_codes[slots] = counts.argsort(descending=True, stable=True)[: int(slots.sum())].float()
        if len(self.numeric):
            self.scaled_already.copy_(~(x.abs() > 1).any(0)[self.numeric].any())
        for columns in spans(len(self.numeric), 16 * len(x)):
            self._learn_numbers(x[:, self.numeric[columns]].double(), columns)

    def _learn_numbers(self, x: Tensor, columns: slice) -> None:
        self.median[columns] = x.nanmedian(0).values.nan_to_num(0)
        # Among the values that differ from the median, so that a mostly constant column has a spread too.
        gaps = (x - self.median[columns]).abs()
        self.spread[columns] = gaps.masked_fill_(gaps == 0, torch.nan).nanmedian(0).values.nan_to_num(1)
        values = self._compress(x, columns)
        if self.method == "min-max":
            centre, unit = values.amin(0), values.amax(0) - values.amin(0)
        elif self._applied in ("robust", "standard"):
            unit, centre = torch.std_mean(values, 0, correction=0)
        else:
            return
        self.centre[columns], self.unit[columns] = centre, torch.where(unit.float() > 0, unit, 1)

    def _compress(self, x: Tensor, columns: slice = slice(None)) -> Tensor:
        median = self.median[columns]
        if self._applied != "robust":
            return torch.where(x.isnan(), median, x)
        # asinh, which torch computes one number at a time. Beyond the bounds its square would overflow.
        ratio = (x - median).div_(self.spread[columns]).nan_to_num_(0).clamp_(-1e18, 1e18)
        square = ratio.square()
        return square.div_(square.add(1).sqrt_().add_(1)).add_(ratio.abs()).log1p_().copysign_(ratio)

    def forward(self, x: Tensor) -> Tensor:
        out, count = empty(x, len(x), len(self.numeric) + len(self.indicator_columns)), len(self.numeric)
        # On a CPU, in blocks that stay in cache through all the steps.
        for window in spans(len(x), x[0].nbytes) if x.is_cpu else [slice(None)]:
            rows = max(1, _BLOCK_VALUES // x.shape[1]) if x.is_cpu else len(x)
            for given, result in zip(x[window].split(rows), out[window].split(rows), strict=True):
                numbers = self._compress(given if count == x.shape[1] else given[:, self.numeric])
                numbers = numbers.sub_(self.centre).div_(self.unit)
                if self.method == "row-sum":
                    numbers /= numbers.abs().sum(1, keepdim=True) + 0.01
                result[:, :count], result[:, count:] = numbers, given[:, self.indicator_columns] == self.indicator_codes
        return out

    def run(self, state: State) -> None:
        state["x"] = state["h"] = self(state["x"])
