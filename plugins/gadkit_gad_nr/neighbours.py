"""The decoder of the distribution of a node's neighbours."""

import math
from typing import Annotated

import torch
from torch import Tensor, nn

from gadkit import Relation, ops
from gadkit.graph import on_host
from gadkit.hooks import Between, Count, Filter, State
from gadkit_gad_nr.divergence import cross_term, divergence

Samples = Annotated[int, Between(2, math.inf, "at least 2")]

_LARGEST_LOG_DEVIATION = 5.0
# The covariance entries in one run of nodes: what a CPU's cache holds, or what keeps a GPU busy.
_RUN_ENTRIES_CPU, _RUN_ENTRIES_GPU = 1 << 20, 1 << 25


class NeighbourDecoder(Filter):
    """`neighbour_error`: the KL divergence from a neighbourhood's projected features to `samples` generated vectors.

    It is a mean over draws of noise, and over relations. Scoring uses stored noise, the same for every node.
    """

    reads = ("h", "projected")
    writes = ("neighbour_error",)
    # The targets' neighbours are read from `state.values`, which keeps every node's row.
    needs_all_nodes = False
    # It reads the same neighbours as the graph layer before it, and none of their embeddings.
    hops = 0

    noise: Tensor

    def __init__(self, samples: Samples = 10, draws: Count = 3, training_draws: Count = 3) -> None:
        super().__init__()
        self.samples, self.draws, self.training_draws = samples, draws, training_draws

    def build(self, state: State) -> None:
        width = state["projected"].shape[1]
        self.mean, self.log_deviation = (nn.Linear(state["h"].shape[1], width) for _ in range(2))
        hidden = [layer for _ in range(3) for layer in (nn.Linear(width, width), nn.ReLU(inplace=True))]
        self.generator = nn.Sequential(*hidden, nn.Linear(width, width))
        self.register_buffer("noise", torch.randn(self.draws, self.samples, width))

    def generate(self, h: Tensor) -> Tensor:
        """(n, draws, samples, width)"""
        noise = (
            torch.randn(self.training_draws, *self.noise.shape[1:], device=h.device) if self.training else self.noise
        )
        deviation = self.log_deviation(h).clamp(max=_LARGEST_LOG_DEVIATION).exp()
        latent = torch.addcmul(self.mean(h)[:, None, None], deviation[:, None, None], noise)
        return self.generator(latent.flatten(0, 2)).view(latent.shape)

    def errors(self, relation: Relation, projected: Tensor, targets: Tensor, h: Tensor) -> Tensor:
        length = max(1, (_RUN_ENTRIES_CPU if h.is_cpu else _RUN_ENTRIES_GPU) // projected.shape[1] ** 2)
        # Once for all epochs, or the op would wait for a GPU in each.
        on_host(targets)
        order, moments = ops.covariance_runs(relation, projected, targets, length)
        errors = []
        for rows, (mean, covariance) in zip(h.index_select(0, order).split(length), moments, strict=True):
            if self.training:
                errors.append(cross_term(mean, covariance, self.generate(rows)))
            else:
                errors.append(divergence(mean.double(), covariance.double(), self.generate(rows).double()))
        return torch.cat(errors).mean(1).index_select(0, order.argsort()).to(h.dtype)

    def run(self, state: State) -> None:
        given = state.values["projected"].detach(), state.targets, state.at_targets("h")
        errors = [self.errors(relation, *given) for relation in state.relations.values()]
        state.write_at_targets("neighbour_error", torch.stack(errors).mean(0))
