"""Makes raw features fit for a network."""

from collections.abc import Iterator
from typing import Any, Literal

import torch
from torch import Tensor

from gadkit.graph import FeatureStore, SparseRows, distinct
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
    1 already. The result replaces both `x` and `h`, and is sparse if `x` is.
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
    # Marks the commonest value of each category that was never missing in training. A missing one counts as that.
    takes_missing: Tensor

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
        self.register_buffer("takes_missing", torch.zeros(len(self.indicator_columns), dtype=torch.bool))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        # In model files of format 1, a missing category has no indicator.
        state_dict.setdefault(f"{prefix}takes_missing", torch.zeros_like(self.takes_missing))
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def start(self, state: State) -> None:
        x = take(state["x"], sample_rows(state["x"], state.seed)).to(self.median.device)
        for column in self.indicator_columns.unique().tolist():
            slots, codes = self.indicator_columns == column, x[:, column]
            counts = torch.bincount(codes[~codes.isnan()].long(), minlength=state.category_counts[column])
            self.indicator_codes[slots] = counts.argsort(descending=True, stable=True)[: int(slots.sum())].float()
            self.takes_missing[slots.nonzero()[0]] = ~codes.isnan().any()
        if isinstance(x, SparseRows) and x.rest is None:
            x = x.at_columns(self.numeric)
            self.scaled_already.copy_(~(x.stored.abs() > 1).any() & bool(len(self.numeric)))
            for columns, block in _without_most_zeros(x):
                self._learn_numbers(block.double(), columns, len(block) / len(x))
            return
        if len(self.numeric):
            self.scaled_already.copy_(~(x.abs() > 1).any(0)[self.numeric].any())
        for span in spans(len(self.numeric), 16 * len(x)):
            self._learn_numbers(x[:, self.numeric[span]].double(), span)

    def _learn_numbers(self, x: Tensor, columns: Tensor | slice, share: float = 1) -> None:
        """`x` is this `share` of the rows. The others are zero, as most of `x` then is."""
        self.median[columns] = x.nanmedian(0).values.nan_to_num(0).float()
        # Among the values that differ from the median, so that a mostly constant column has a spread too.
        apart = (x - self.median[columns]).abs()
        self.spread[columns] = apart.masked_fill_(apart == 0, torch.nan).nanmedian(0).values.nan_to_num(1).float()
        values = self._compress(x, columns)
        if self.method == "min-max":
            centre, unit = values.amin(0), values.amax(0) - values.amin(0)
        elif self._applied in ("robust", "standard"):
            unit, centre = torch.std_mean(values, 0, correction=0)
            unit, centre = (share * (unit**2 + (1 - share) * centre**2)).sqrt(), share * centre
        else:
            return
        self.centre[columns], self.unit[columns] = centre.float(), torch.where(unit.float() > 0, unit, 1).float()

    def _compress(self, x: Tensor, columns: Tensor | slice = slice(None)) -> Tensor:
        median = self.median[columns]
        if self._applied != "robust":
            return torch.where(x.isnan(), median, x)
        # asinh, which torch computes one number at a time. Beyond the bounds its square would overflow.
        ratio = (x - median).div_(self.spread[columns]).nan_to_num_(0).clamp_(-1e18, 1e18)
        square = ratio.square()
        return square.div_(square.add(1).sqrt_().add_(1)).add_(ratio.abs()).log1p_().copysign_(ratio)

    def _numbers(self, x: Tensor, columns: Tensor | slice = slice(None)) -> Tensor:
        return self._compress(x, columns).sub_(self.centre[columns]).div_(self.unit[columns])

    def _indicators(self, x: Tensor, slots: slice = slice(None)) -> Tensor:
        columns = distinct(self.indicator_columns)
        codes = FeatureStore(x).columns(columns)[:, torch.searchsorted(columns, self.indicator_columns[slots])]
        return self._matches(codes, slots).float()

    def _matches(self, codes: Tensor, slots: slice = slice(None)) -> Tensor:
        return (codes == self.indicator_codes[slots]) | (codes.isnan() & self.takes_missing[slots])

    def columns(self, x: Tensor, first: int, last: int) -> Tensor:
        """`self(x)[:, first:last]`, dense, from only the columns that it needs. Not for `row-sum`."""
        count, store = len(self.numeric), FeatureStore(x)
        numbers = self._numbers(store.columns(self.numeric[first:last]), slice(first, last))
        if last <= count or not len(self.indicator_columns):
            return numbers
        return torch.cat([numbers, self._indicators(x, slice(max(0, first - count), last - count))], 1)

    def _sparse(self, x: SparseRows) -> Tensor:
        numbers = x.at_columns(self.numeric) if len(self.indicator_columns) else x
        stored, rest = self._numbers(numbers.stored, numbers.columns), self._numbers(torch.zeros_like(self.median))
        if self.method == "row-sum":
            sizes = SparseRows.of(numbers.offsets, numbers.columns, stored.abs(), len(rest))
            stored /= torch.nn.functional.linear(sizes, torch.ones_like(rest)[None])[numbers.rows, 0] + 0.01
        out = SparseRows.of(numbers.offsets, numbers.columns, stored, len(rest), rest)
        return torch.cat([out, self._indicators(x)], 1) if len(self.indicator_columns) else out

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(x, SparseRows):
            return self._sparse(x) if x.rest is None else self(x.contiguous())
        out, count = empty(x, len(x), len(self.numeric) + len(self.indicator_columns)), len(self.numeric)
        # On a CPU, in blocks that stay in cache through all the steps.
        for window in spans(len(x), x[0].nbytes) if x.is_cpu else [slice(None)]:
            rows = max(1, _BLOCK_VALUES // x.shape[1]) if x.is_cpu else len(x)
            for given, result in zip(x[window].split(rows), out[window].split(rows), strict=True):
                numbers = self._numbers(given if count == x.shape[1] else given[:, self.numeric])
                if self.method == "row-sum":
                    numbers /= numbers.abs().sum(1, keepdim=True) + 0.01
                result[:, :count], result[:, count:] = numbers, self._matches(given[:, self.indicator_columns])
        return out

    def run(self, state: State) -> None:
        state["x"] = state["h"] = self(state["x"])


def _without_most_zeros(x: SparseRows) -> Iterator[tuple[Tensor, Tensor]]:
    """Groups of columns, each as a dense block with only as many zeros as keep the medians where they are."""
    heights = (2 * x.transposed.offsets.diff() + 1).double().log2().ceil().exp2().long().clamp(max=len(x))
    for height in heights.unique().tolist():
        for columns in (heights == height).nonzero()[:, 0].split(max(1, 8 * _BLOCK_VALUES // height)):
            some = x.transposed.at_rows(columns)
            places = torch.arange(len(some.stored), device=x.device) - some.offsets[some.rows]
            yield columns, x.new_zeros(height, len(columns)).index_put_((places, some.rows), some.stored)
