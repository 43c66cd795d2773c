"""The family of neighbours' predicted risk, which carries what the labels teach to graphs that have none."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from gadkit import Relation, ops
from gadkit.features import Family, NeighbourStatistics
from gadkit.hooks import Count, Filter, State
from gadkit_auto.rows import Rows
from gadkit_auto.trees import Examples, Schedule, Trees

_TITLES = (
    "mean risk of {} neighbours",
    "highest risk among {} neighbours",
    "lowest risk among {} neighbours",
    "mean log-odds of {} neighbours",
    "mean risk two {} steps away",
)
_STATISTICS = ("mean", "std", "max", "min")
_MOST_SUMMARIES, _MOST_ROWS, _HASHED_COLUMNS = 96, 20_000, 16


class NeighbourRisk(Family, Filter):
    """Small boosters predict each node's risk from its values and its neighbours'; the columns summarise that risk.

    The prediction is out-of-fold: it comes from the booster that did not train on the node's fold. A hash of the
    node's own values gives the fold, so that this holds on any graph, in any row order, without ids.
    """

    hops, supervised = 3, True

    def __init__(self, folds: Count = 4, rounds: Count = 70) -> None:
        super().__init__()
        self.folds, self.rounds = folds, rounds
        self.boosters: dict[int, Trees] = {}

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        return [title.format(relation) for title in _TITLES]

    def candidates(self, state: State) -> range:
        (relation,) = state.relations.values()
        return range(len(_TITLES) - relation.shared_key)

    def start(self, state: State) -> None:
        rows, self.boosters = Rows.labelled(state.labels, _MOST_ROWS), {}
        table, fold_of = self._inputs_of(state, rows.nodes)
        for fold in range(self.folds):
            if (others := fold_of != fold).any():
                examples = Examples(table[others], Rows(rows.nodes, rows.labels[others], rows.weights[others]))
                columns = list(range(table.shape[1]))
                self.boosters[fold] = Trees.grow("shallow", Schedule(0.1, self.rounds), columns, (), examples)

    def run(self, state: State) -> None:
        odds = self._log_odds(state)
        state["h"] = torch.stack([self._summaries(relation, odds) for relation in state.relations.values()], 1)

    def pick(self, state: State, wanted: Sequence[int]) -> Iterator[tuple[Sequence[int], Tensor]]:
        (relation,), odds = state.relations.values(), state.memo(self, lambda: self._log_odds(state))
        yield wanted, self._summaries(relation, odds)[:, list(wanted)][state.targets]

    def _summaries(self, relation: Relation, odds: Tensor) -> Tensor:
        risk = odds.sigmoid()
        mean, extremes = ops.neighbour_mean(relation, risk), (ops.neighbour_max, ops.neighbour_min)
        others = ops.neighbour_mean(relation, torch.cat([odds, mean], 1))
        return torch.cat([mean, *(extreme(relation, risk) for extreme in extremes), others], 1)

    def _log_odds(self, state: State) -> Tensor:
        (table, fold_of), odds = self._inputs_of(state, slice(None)), np.zeros((state.num_nodes, 1), np.float32)
        for fold, booster in self.boosters.items():
            odds[fold_of == fold, 0] = booster.log_odds(table[fold_of == fold])
        return torch.from_numpy(odds).to(state["h"].device)

    def _inputs_of(self, state: State, nodes: Tensor | slice) -> tuple[np.ndarray, np.ndarray]:
        """The boosters' columns, and the folds."""
        h, relations = state["h"].detach().flatten(1), state.base_relations.values()
        strongest = h[:, : max(1, _MOST_SUMMARIES // len(_STATISTICS) // len(relations))].contiguous()
        summaries = (NeighbourStatistics().compute(relation, strongest, _STATISTICS) for relation in relations)
        joined = torch.cat([h[nodes], *(values[nodes] for each in summaries for _, values in each)], 1)
        table = joined.div_(self.resolution).round_().cpu().numpy()
        hashed = np.round(table[:, : min(h.shape[1], _HASHED_COLUMNS)] / 64).astype(np.int64)
        factors = 1_000_003 * np.arange(1, hashed.shape[1] + 1) ** 3 + 7919
        return table, (hashed @ factors) % 65_521 % self.folds

    def get_extra_state(self) -> Tensor:
        texts = {fold: trees.booster.model_to_string() for fold, trees in self.boosters.items()}
        return torch.frombuffer(bytearray(json.dumps(texts).encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        texts = json.loads(state.cpu().numpy().tobytes())
        self.boosters = {int(fold): Trees.from_text(text) for fold, text in texts.items()}
