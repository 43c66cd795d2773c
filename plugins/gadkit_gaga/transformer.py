"""A standard post-norm Transformer encoder, laid out for many short sequences."""

import torch
from torch import Tensor, nn

from gadkit import InputError, ops
from gadkit.hooks import Count, Encoder, Probability, State
from gadkit_gaga.dropout import dropout

# Bounds the memory of the attention weights.
_NODES_AT_ONCE = 1024


class Transformer(Encoder):
    """All tokens of a node attend to each other, and each relation's first is returned:
    (N, relations, tokens, width) to (N, relations, width)."""

    def __init__(
        self, layers: Count = 2, heads: Count = 4, feed_forward: Count = 128, dropout: Probability = 0.0
    ) -> None:
        super().__init__()
        self.layers, self.heads, self.feed_forward, self.dropout = layers, heads, feed_forward, dropout

    def build(self, state: State) -> None:
        width = state["h"].shape[3]
        if width % self.heads:
            raise InputError(f"The Transformer's width, {width}, must be a multiple of its {self.heads} heads.")
        self.stack = nn.ModuleList(
            Layer(width, self.heads, self.feed_forward, self.dropout) for _ in range(self.layers)
        )

    def forward(self, h: Tensor) -> Tensor:
        return torch.cat([self._encode(some) for some in h.split(_NODES_AT_ONCE)])

    def _encode(self, h: Tensor) -> Tensor:
        # The relations' first tokens lead, and the last layer computes no others.
        tokens = h.transpose(0, 2).flatten(0, 1).contiguous()
        for number, layer in enumerate(self.stack, 1):
            tokens = layer(tokens[: h.shape[1]] if number == self.layers else tokens, tokens)
        return tokens.transpose(0, 1)


class Layer(nn.Module):
    """`torch.nn.TransformerEncoderLayer` on (tokens, N, width), for the tokens in `asking` only."""

    def __init__(self, width: int, heads: int, feed_forward: int, probability: float) -> None:
        super().__init__()
        self.heads, self.probability = heads, probability
        self.project, self.join = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.contract = nn.Linear(width, feed_forward), nn.Linear(feed_forward, width)
        self.attention_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        for linear in (self.project, self.join, self.expand, self.contract):
            nn.init.xavier_uniform_(linear.weight)
        for linear in (self.project, self.join):
            nn.init.zeros_(linear.bias)

    def forward(self, asking: Tensor, tokens: Tensor) -> Tensor:
        h = self.attention_norm(asking.flatten(0, 1) + self._drop(self._attend(asking, tokens)))
        h = self.output_norm(h + self._drop(self.contract(self._drop(self.expand(h).relu_()))))
        return h.view_as(asking)

    def _attend(self, asking: Tensor, tokens: Tensor) -> Tensor:
        weights, biases = self.project.weight.chunk(3), self.project.bias.chunk(3)
        scale = (tokens.shape[2] // self.heads) ** -0.5
        queries = self._per_head(asking, scale * weights[0], scale * biases[0])
        keys, values = (self._per_head(tokens, weights[part], biases[part]) for part in (1, 2))
        attention = self._drop(ops.small_matmul(keys.transpose(1, 2), queries).softmax(1))
        return self.join(ops.small_matmul(values, attention).view(tokens.shape[2], -1).T)

    def _per_head(self, tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """(heads, width / heads, tokens, N)."""
        return torch.addmm(bias[:, None], weight, tokens.flatten(0, 1).T).view(self.heads, -1, *tokens.shape[:2])

    def _drop(self, h: Tensor) -> Tensor:
        return dropout(h, self.probability * self.training)
