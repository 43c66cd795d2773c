"""A standard post-norm Transformer encoder, laid out for many short sequences."""

import torch
from torch import Tensor, nn

from gadkit import InputError, ops
from gadkit.hooks import Count, Encoder, Probability, State
from gadkit_gaga.dropout import dropout, relu_dropout_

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
        h = self.attention_norm(self._drop(self._attend(asking, tokens)).add_(asking.flatten(0, 1)))
        hidden, scale = relu_dropout_(self.expand(h), self.probability * self.training)
        change = nn.functional.linear(hidden, scale * self.contract.weight, self.contract.bias)
        return self.output_norm(self._drop(change).add_(h)).view_as(asking)

    def _attend(self, asking: Tensor, tokens: Tensor) -> Tensor:
        width = tokens.shape[2]
        scales = tokens.new_ones(3 * width)
        scales[:width] = (width // self.heads) ** -0.5
        weight, bias = scales[:, None] * self.project.weight, scales * self.project.bias
        if asking is tokens:
            queries, keys, values = self._per_head(tokens, weight, bias)
        else:
            (queries,) = self._per_head(asking, weight[:width], bias[:width])
            keys, values = self._per_head(tokens, weight[width:], bias[width:])
        attention = self._drop(ops.small_matmul(keys.transpose(1, 2), queries).softmax(1))
        return self.join(ops.small_matmul(values, attention).view(width, -1).T)

    def _per_head(self, tokens: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
        """For each block of `width` rows of the weight, (heads, width / heads, tokens, N)."""
        projected = (weight @ tokens.flatten(0, 1).T).add_(bias[:, None])
        return projected.view(-1, self.heads, tokens.shape[2] // self.heads, *tokens.shape[:2]).unbind()

    def _drop(self, h: Tensor) -> Tensor:
        return dropout(h, self.probability * self.training)
