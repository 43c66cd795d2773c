"""The contrast of nodes with the context, and the loss of the link predictor."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from gadkit.hooks import Loss, Positive, State
from gadkit_gccad.context import CONTEXT
from gadkit_gccad.filters import LINK_LOGITS
from gadkit_gccad.nodes import PLANTED

LinkForm = Literal["contrast", "cross-entropy"]


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)


def contrast(values: Tensor, kinds: Tensor, temperature: float) -> Tensor:
    """The mean over positives s of -ln(e^(s/τ) / (e^(s/τ) + Σ_t e^(t/τ))), in linear time. Zero if a side is empty.

    `kinds` is 0 for a positive and 1 for a negative t. Other values play no part.
    """
    scaled = values / temperature
    return _mean(softplus(scaled.masked_fill(kinds != 1, -torch.inf).logsumexp(0) - scaled), kinds == 0)


class ContextContrast(Loss):
    """Draws normal nodes towards the context, and pushes anomalies away. The score is -cos(h_v, q).

    With `planted` it learns from the anomalies that `transplant` made, and needs no labels.
    """

    def __init__(self, temperature: Positive = 0.1, planted: bool = False) -> None:
        super().__init__()
        self.temperature, self.supervised = temperature, not planted
        self.reads = ("h", CONTEXT, PLANTED) if planted else ("h", CONTEXT)

    def forward(self, state: State) -> Tensor:
        closeness, labels = -self.score(state), state.target_labels if self.supervised else state.at_targets(PLANTED)
        return contrast(closeness, labels, self.temperature)

    def score(self, state: State) -> Tensor:
        return -(normalize(state.at_targets("h").flatten(1)) @ normalize(state[CONTEXT], dim=0)).clamp(-1, 1)


class Link(Loss):
    """Raises p on edges between normal training nodes, and lowers it on those between a normal node and an anomaly.

    `contrast` is the loss above on p; `cross-entropy` is -mean ln p - mean ln(1 - p) over the two kinds of edge.
    """

    needs_all_nodes = True

    def __init__(self, form: LinkForm = "contrast", temperature: Positive = 0.1, planted: bool = False) -> None:
        super().__init__()
        self.form, self.temperature, self.supervised = form, temperature, not planted
        self.reads = (LINK_LOGITS, PLANTED) if planted else (LINK_LOGITS,)

    def forward(self, state: State) -> Tensor:
        chosen = [self._chosen(state, name, logits) for name, logits in state[LINK_LOGITS].items()]
        logits, kinds = map(torch.cat, zip(*chosen, strict=True))
        if self.form == "contrast":
            return contrast(logits.sigmoid(), kinds, self.temperature)
        return _mean(softplus(-logits), kinds == 0) + _mean(softplus(logits), kinds == 1)

    def _chosen(self, state: State, name: str, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, each with its edge's number of anomalous ends. An unknown end makes that negative."""
        relation, labels = state.relations[name], state.labels if self.supervised else state[PLANTED]

        def anomalous_ends() -> Tensor:
            return labels.masked_fill(labels < 0, -2).char()[relation.edge_index].sum(0, dtype=torch.int8)

        def known() -> tuple[Tensor, Tensor]:
            entries = ((ends := anomalous_ends()) >= 0).nonzero()[:, 0]
            return entries, ends[entries]

        if not (self.supervised and relation is state.base_relations.get(name)):
            return logits, anomalous_ends()
        entries, ends = state.memo((Link, name), known)
        return logits.index_select(0, entries), ends
