"""Signals are what families read: chosen own values, scaled, with indicators in place of categories."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gadkit.features.own_values import OwnValues
from gadkit.graph import FeatureStore, Graph
from gadkit.hooks import State
from gadkit.parts import Scale, Scaling

_INDICATORS_PER_COLUMN = 8


@dataclass(frozen=True)
class Signals:
    columns: list[int]
    scale: Scale
    # The outputs of `scale` that are used, from the strongest down.
    kept: list[int]

    def names(self, own: OwnValues) -> list[str]:
        sources = [own.names[column] for column in self.columns]
        scaled = [sources[place] for place in self.scale.numeric.tolist()]
        for place, code in zip(self.scale.indicator_columns.tolist(), self.scale.indicator_codes.tolist(), strict=True):
            scaled.append(f"[{sources[place]} = {own.schema.categories[sources[place]][int(code)]}]")
        return [scaled[place] for place in self.kept]

    def of(self, graph: Graph, own: OwnValues) -> Tensor:
        """(N, signals), which may lie in a temporary file."""
        signals = FeatureStore(graph.x).table(graph.num_nodes, len(self.kept)).to(graph.device)
        everyone = torch.arange(graph.num_nodes, device=graph.device)
        for run, values in own.chunks(graph, everyone, self.columns) if self.kept else ():
            signals[run] = self.scale(values)[:, self.kept]
        return signals


def scaler(category_counts: list[int], x: Tensor | None = None, method: Scaling = "robust") -> Scale:
    """Scaling outside a recipe: fitted to `x`, or else ready for a stored state."""
    none = torch.empty(0, dtype=torch.long)
    state = State({"x": x}, {}, {}, none, none, none, tuple(category_counts), seed=0)
    scale = Scale(method, _INDICATORS_PER_COLUMN)
    scale.build(state)
    if x is not None:
        scale.to(x.device).start(state)
    return scale
