"""The link predictor that cuts suspicious edges, and the sum over those that are left."""

from typing import Literal

import torch
from torch import Tensor, nn

from gadkit import Relation, ops
from gadkit.hooks import Count, Filter, Positive, Probability, State
from gadkit_gccad.context import CONTEXT
from gadkit_gccad.sampling import SampledGates

LINK_LOGITS, GATES = "edge.link_logits", "edge.gates"
Difference = Literal["absolute", "signed"]
ScoringMask = Literal["threshold", "expected"]
Aggregation = Literal["gin", "beside"]


class EdgeGate(Filter):
    """p_uv = sigmoid(MLP([|h_v - h_u| ‖ h_v - q ‖ h_u - q])) and w ← b (β w + (1 - β) p), with a mask b drawn from p.

    Writes, by relation, the logits of p as `edge.link_logits` and w, which starts at 1, as `edge.gates`.
    In scoring, b is 1[p > 0.5] or its expected value p. The hidden layer is as wide as h unless `width` is given.
    """

    reads = ("h", CONTEXT)
    writes = (LINK_LOGITS, GATES)
    hops = 0

    def __init__(
        self,
        width: Count | None = None,
        dropout: Probability = 0.5,
        temperature: Positive = 0.6,
        difference: Difference = "absolute",
        scoring_mask: ScoringMask = "threshold",
    ) -> None:
        super().__init__()
        self.width, self.dropout, self.temperature = width, dropout, temperature
        self.difference, self.scoring_mask = difference, scoring_mask

    def build(self, state: State) -> None:
        inputs = len(state[CONTEXT])
        self.hidden = nn.Linear(3 * inputs, self.width or inputs)
        self.readout = nn.Linear(self.width or inputs, 1)
        self.beta = nn.Parameter(torch.rand(()))

    def run(self, state: State) -> None:
        h = state["h"].flatten(1) - state[CONTEXT]
        on_gap, on_target, on_source = self.hidden.weight.chunk(3, 1)
        compared = h
        if self.difference == "signed":
            # A signed difference is linear in each end, so nothing is left to compute per edge.
            on_gap, on_target, on_source, compared = on_gap[:, :0], on_target + on_gap, on_source - on_gap, h[:, :0]
        layer = compared, on_gap, h @ on_target.T + self.hidden.bias, h @ on_source.T, self.readout.weight[0]
        dropout = self.dropout if self.training else 0.0
        logits, gates = {}, {}
        for name, relation in state.relations.items():
            logits[name] = ops.edge_gate(relation, *layer, dropout).add_(self.readout.bias)
            gates[name] = self._gates(logits[name], state[GATES][name] if GATES in state else h.new_ones(()))
        state[LINK_LOGITS], state[GATES] = logits, gates

    def _gates(self, logits: Tensor, before: Tensor) -> Tensor:
        beta = self.beta.clamp(0, 1)
        if self.training:
            return SampledGates.apply(logits, before, beta, self.temperature)
        p = logits.sigmoid()
        return p.lerp(before, beta) * (p if self.scoring_mask == "expected" else logits > 0)

    def end_epoch(self, epoch: int) -> None:
        # Outside these bounds β would get no gradient, and so never return.
        self.beta.data.clamp_(0, 1)


class GatedSum(Filter):
    """Sums h over the edges, each weighted by its gate and by the relation's own weight.

    `gin` is h_v + Σ_u w_uv h_u over all relations: (N, F). `beside` divides each term by √(d_u d_v), and keeps h_v and
    the relations apart: (N, 1 + relations, F).
    """

    reads = ("h", GATES)

    def __init__(self, aggregation: Aggregation = "gin") -> None:
        super().__init__()
        self.aggregation = aggregation

    def run(self, state: State) -> None:
        h = state["h"].flatten(1)
        sums = [self._sum(relation, h, state[GATES][name]) for name, relation in state.relations.items()]
        state["h"] = sum(sums, h) if self.aggregation == "gin" else torch.stack([h, *sums], 1)

    def _sum(self, relation: Relation, h: Tensor, gates: Tensor) -> Tensor:
        weights = gates if relation.weights is None else gates * relation.weights
        if self.aggregation == "gin":
            return ops.weighted_sum(relation, h, weights)
        scale = relation.degree.clamp(min=1).rsqrt()[:, None]
        return scale * ops.weighted_sum(relation, scale * h, weights)
