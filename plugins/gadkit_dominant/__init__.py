"""DOMINANT. Ding, Li, Bhanushali, Liu: Deep Anomaly Detection on Attributed Networks. SDM 2019."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gadkit import Relation, hookimpl, ops
from gadkit.graph import union
from gadkit.hooks import Count, Loss, Positive, Share, State
from gadkit.parts import Scaling
from gadkit.training import Recipe, RecipeDetector, Schema, TrainingSettings, Use

# The root's slope is infinite at zero.
_LEAST_SQUARE = 1e-12


def structure_error(relation: Relation, u: Tensor) -> Tensor:
    """(N,): ‖a_v - (UUᵀ)_v‖, from ‖a_v‖² - 2 u_vᵀ(AU)_v + u_vᵀ(UᵀU)u_v and so without an N × N matrix."""
    squares = relation.degree
    if relation.weights is not None:
        squares = ops.weighted_sum(relation, u.new_ones(len(u), 1), relation.weights.square())[:, 0]
    others = (u * (u @ (u.T @ u) - 2 * ops.neighbour_sum(relation, u))).sum(1)
    return (squares + others).clamp(min=_LEAST_SQUARE).sqrt()


class GraphReconstruction(Loss):
    """Decodes each node's features and its row of the adjacency from `h`. The weighted error is also the score."""

    reads = ("x", "h")
    writes = ("feature_error", "structure_error")
    supervised = False
    needs_all_nodes = True
    hops = math.inf

    def __init__(self, feature_share: Share = 0.5) -> None:
        super().__init__()
        self.feature_share = feature_share

    def build(self, state: State) -> None:
        width = state["h"][0].numel()
        self.hidden, self.links = torch.nn.Linear(width, width), torch.nn.Linear(width, width)
        self.features = torch.nn.Linear(width, state["x"].shape[1])

    def run(self, state: State) -> None:
        h, relation = state["h"].flatten(1), union(state.relations.values(), state.seed)
        convolved = ops.chebyshev_polynomial(relation, self.hidden(h).relu(), [[0, 1]], self_loops=True)[:, 0]
        state["feature_error"] = (self.features(convolved) - state["x"]).norm(dim=1)
        state["structure_error"] = structure_error(relation, self.links(h))

    def score(self, state: State) -> Tensor:
        return torch.lerp(state.at_targets("structure_error"), state.at_targets("feature_error"), self.feature_share)

    def forward(self, state: State) -> Tensor:
        return self.score(state).mean()


class Dominant(RecipeDetector):
    """A graph autoencoder without labels: anomalies are the nodes whose features and links it rebuilds badly."""

    @dataclass(frozen=True)
    class Settings(TrainingSettings):
        learning_rate: Positive = 0.004
        scaling: Scaling = "if-needed"
        hidden: Count = 64
        feature_share: Share = 0.5

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        slots = {
            "scale": Use("encoder", "scale", method=settings.scaling),
            "merge": Use("sampler", "merge"),
            "filter": Use("filter", "gcn", self_loops=True),
            "encoder": Use("encoder", "mlp", width=settings.hidden),
            "embed": Use("encoder", "mlp", width=settings.hidden, activation="none"),
            "loss": Use("loss", "graph-reconstruction", feature_share=settings.feature_share),
        }
        # The last filter is the first step of both decoders.
        return Recipe(slots, ["scale", "merge", "filter", "encoder", "filter", "embed", "filter"])


@hookimpl
def gadkit_losses() -> dict[str, type]:
    return {"graph-reconstruction": GraphReconstruction}


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"dominant": Dominant}
