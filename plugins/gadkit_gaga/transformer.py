"""A standard post-norm Transformer encoder, laid out for many short sequences."""

import math

import torch
from torch import Tensor, nn

from gadkit import InputError, ops
from gadkit.hooks import Count, Encoder, Probability, State
from gadkit.parts import Dense, linear
from gadkit_gaga.dropout import dropout_factors

# Bounds the memory of the attention weights.
_NODES_AT_ONCE = 1024


class Transformer(Encoder):
    """All tokens of a node attend to each other, and each relation's first is returned:
    (N, relations, tokens, width) to (N, relations, width).

    That costs the square of the relations. With `relations_at_once`, more are cut into equal groups of at most that
    many, and tokens attend within their group.
    """

    def __init__(
        self,
        layers: Count = 2,
        heads: Count = 4,
        feed_forward: Count = 128,
        dropout: Probability = 0.0,
        relations_at_once: Count | None = None,
    ) -> None:
        super().__init__()
        self.layers, self.heads, self.feed_forward, self.dropout = layers, heads, feed_forward, dropout
        self.relations_at_once = relations_at_once

    def build(self, state: State) -> None:
        width = state["h"].shape[3]
        if width % self.heads:
            raise InputError(f"The Transformer's width, {width}, must be a multiple of its {self.heads} heads.")
        self.stack = nn.ModuleList(
            TransformerLayer(width, self.heads, self.feed_forward, self.dropout) for _ in range(self.layers)
        )

    def forward(self, h: Tensor) -> Tensor:
        groups = h.tensor_split(math.ceil(h.shape[1] / (self.relations_at_once or h.shape[1])), 1)
        return torch.cat([torch.cat([self._encode(some) for some in each.split(_NODES_AT_ONCE)]) for each in groups], 1)

    def _encode(self, h: Tensor) -> Tensor:
        # The relations' first tokens lead, and the last layer computes no others.
        tokens = h.transpose(0, 2).flatten(0, 1).contiguous()
        for number, layer in enumerate(self.stack, 1):
            tokens = layer(tokens[: h.shape[1]] if number == self.layers else tokens, tokens)
        return tokens.transpose(0, 1)


class TransformerLayer(nn.Module):
    """`torch.nn.TransformerEncoderLayer` on (tokens, N, width), for the tokens in `asking` only."""

    def __init__(self, width: int, heads: int, feed_forward: int, probability: float) -> None:
        super().__init__()
        self.heads, self.probability = heads, probability
        self.project, self.join = Dense(width, 3 * width), Dense(width, width)
        self.expand, self.contract = Dense(width, feed_forward, slope=0), Dense(feed_forward, width)
        self.attention_norm, self.output_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        for layer in (self.project, self.join, self.expand, self.contract):
            nn.init.xavier_uniform_(layer.weight)
        for layer in (self.project, self.join):
            nn.init.zeros_(layer.bias)

    def forward(self, asking: Tensor, tokens: Tensor) -> Tensor:
        dropout = self.probability * self.training
        h = self.attention_norm(self.join(self._attend(asking, tokens, dropout), dropout) + asking.flatten(0, 1))
        return self.output_norm(self.contract(self.expand(h, dropout), dropout) + h).view_as(asking)

    def _attend(self, asking: Tensor, tokens: Tensor, dropout: float) -> Tensor:
        if asking is tokens:
            queries, keys, values = self._projected(tokens, self.project.weight, self.project.bias)
        else:
            width, weight, bias = tokens.shape[2], self.project.weight, self.project.bias
            (queries,) = self._projected(asking, weight[:width], bias[:width])
            keys, values = self._projected(tokens, weight[width:], bias[width:])
        factors = dropout_factors((self.heads, len(asking), *tokens.shape[:2]), dropout, tokens)
        return ops.sequence_attention(queries, keys, values, self.heads, factors).flatten(0, 1)

    @staticmethod
    def _projected(tokens: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
        return linear(tokens.flatten(0, 1), weight, bias).unflatten(0, tokens.shape[:2]).split(tokens.shape[2], 2)
