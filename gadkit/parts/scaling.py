"""Makes raw features fit for a network."""

from typing import Literal

import torch
from torch import Tensor

from gadkit.hooks import Count, Encoder, State

Scaling = Literal["robust", "if-needed", "standard", "min-max", "row-sum", "raw"]

_SAMPLE_ROWS = 200_000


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
        x = state["x"]
        if len(x) > _SAMPLE_ROWS:
            x = x[torch.randperm(len(x), generator=torch.Generator().manual_seed(state.seed))[:_SAMPLE_ROWS]]
        for column in self.indicator_columns.unique().tolist():
            slots, codes = self.indicator_columns == column, x[:, column]
            counts = torch.bincount(codes[~codes.isnan()].long(), minlength=state.category_counts[column])
            self.indicator_codes[slots] = counts.argsort(descending=True, stable=True)[: int(slots.sum())].float()
        if len(self.numeric):
            self._learn_numbers(x[:, self.numeric].double())

    def _learn_numbers(self, x: Tensor) -> None:
        self.scaled_already.copy_(~(x.abs() > 1).any())
        self.median.copy_(x.nanmedian(0).values.nan_to_num(0))
        # Among the values that differ from the median, so that a mostly constant column has a spread too.
        gaps = (x - self.median).abs()
        self.spread.copy_(gaps.masked_fill_(gaps == 0, torch.nan).nanmedian(0).values.nan_to_num(1))
        values = self._compress(x)
        if self.method == "min-max":
            centre, unit = values.amin(0), values.amax(0) - values.amin(0)
        elif self._applied in ("robust", "standard"):
            unit, centre = torch.std_mean(values, 0, correction=0)
        else:
            return
        self.centre.copy_(centre)
        self.unit.copy_(torch.where(unit.float() > 0, unit, 1))

    def _compress(self, x: Tensor) -> Tensor:
        x = torch.where(x.isnan(), self.median, x)
        # asinh itself overflows for the largest floats.
        return ((x - self.median) / self.spread).clamp(-1e18, 1e18).asinh() if self._applied == "robust" else x

    def forward(self, x: Tensor) -> Tensor:
        numbers = (self._compress(x[:, self.numeric]) - self.centre) / self.unit
        if self.method == "row-sum":
            numbers = numbers / (numbers.abs().sum(1, keepdim=True) + 0.01)
        return torch.cat([numbers, x[:, self.indicator_columns] == self.indicator_codes], 1)

    def run(self, state: State) -> None:
        state["x"] = state["h"] = self(state["x"])
