"""The global context q: one vector that stands for the graph's normal nodes."""

import math
from typing import Literal

from torch import nn
from torch.nn.functional import normalize

from gadkit.hooks import Encoder, State

CONTEXT = "graph.context"
Similarity = Literal["dot", "cosine"]


class MeanContext(Encoder):
    """The first context: the mean of h over all nodes."""

    writes = (CONTEXT,)
    needs_all_nodes = True
    hops = math.inf

    def run(self, state: State) -> None:
        state[CONTEXT] = state["h"].flatten(1).mean(0)


class AttendedContext(MeanContext):
    """q ← Σ_v a_v h_v, where a is the softmax over all nodes of their similarity to q."""

    reads = ("h", CONTEXT)

    def __init__(self, similarity: Similarity = "dot") -> None:
        super().__init__()
        self.similarity = similarity

    def run(self, state: State) -> None:
        h, q = state["h"].flatten(1), state[CONTEXT]
        closeness = h @ q if self.similarity == "dot" else normalize(h) @ normalize(q, dim=0)
        state[CONTEXT] = closeness.softmax(0) @ h


class ContextProjection(Encoder):
    """One two-layer perceptron, which keeps the width, for both the nodes and the context."""

    reads = writes = ("h", CONTEXT)

    def build(self, state: State) -> None:
        width = len(state[CONTEXT])
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def run(self, state: State) -> None:
        state["h"], state[CONTEXT] = self.head(state["h"].flatten(1)), self.head(state[CONTEXT])
