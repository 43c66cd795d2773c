"""Joins a node's own values with its neighbours' means."""

import torch

from gadkit.hooks import Encoder, State


class Centre(Encoder):
    """Keeps `h` as `centre`, for a part that needs it after a filter."""

    writes = ("centre",)

    def run(self, state: State) -> None:
        state["centre"] = state["h"].flatten(1)


class RelationSum(Encoder):
    """centre + sum_r p_r ReLU(h_r), with the keep-fractions as weights: (N, relations, F) to (N, F)."""

    reads = ("h", "centre", "graph.keep_fractions")

    def run(self, state: State) -> None:
        total = torch.einsum("r,nr...->n...", state["graph.keep_fractions"], state["h"].relu())
        # A bank of filters gives several bands, each of which gains the centre.
        state["h"] = state["centre"] + total if total.dim() == 2 else state["centre"][:, None] + total
