"""The contrast of nodes with the context, and the loss of the link predictor."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from gadkit import Relation
from gadkit.hooks import Loss, Positive, State
from gadkit_gccad.context import CONTEXT
from gadkit_gccad.filters import LINK_LOGITS
from gadkit_gccad.nodes import PLANTED

LinkForm = Literal["contrast", "cross-entropy"]


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(len(values), 1)


def contrast(positives: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    """The mean over positives s of -ln(e^(s/τ) / (e^(s/τ) + Σ_t e^(t/τ))), in linear time. Zero if a side is empty."""
    return _mean(softplus((negatives / temperature).logsumexp(0) - positives / temperature))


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
        return contrast(closeness[labels == 0], closeness[labels == 1], self.temperature)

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
        chosen = []
        for name, logits in state[LINK_LOGITS].items():
            entries, sizes = self._entries(state, state.relations[name], name)
            chosen.append(logits.index_select(0, entries).split(sizes))
        normal, mixed = map(torch.cat, zip(*chosen, strict=True))
        if self.form == "contrast":
            return contrast(normal.sigmoid(), mixed.sigmoid(), self.temperature)
        return _mean(softplus(-normal)) + _mean(softplus(mixed))

    def _entries(self, state: State, relation: Relation, name: str) -> tuple[Tensor, list[int]]:
        """The normal entries followed by the mixed ones, and how many there are of each."""

        def find() -> tuple[Tensor, list[int]]:
            labels = state.labels if self.supervised else state[PLANTED]
            # An unknown end makes the sum negative.
            anomalous_ends = labels.masked_fill(labels < 0, -2)[relation.edge_index].sum(0)
            normal, mixed = ((anomalous_ends == count).nonzero()[:, 0] for count in (0, 1))
            return torch.cat([normal, mixed]), [len(normal), len(mixed)]

        lasting = self.supervised and relation is state.base_relations.get(name)
        return state.memo((Link, name), find) if lasting else find()
