"""The family of neighbours' predicted risk, which carries what the labels teach to graphs that have none."""

import json
from collections.abc import Iterator, Sequence
from itertools import combinations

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
_FOLDS = 6
_PAIRS = list(combinations(range(_FOLDS), 2))


class NeighbourRisk(Family, Filter):
    """Small boosters predict each node's risk from its values and its neighbours'; the columns summarise that risk.

    A hash of a node's values puts it in one of six folds, on any graph, in any row order, and without ids. Each
    booster leaves out a pair of folds, and a node's risk comes from one that left out its fold. For a training row's
    columns it must have left out that row's fold too: neighbours look alike, so it would pass the row's label on.
    """

    hops, supervised = 3, True

    def __init__(self, rounds: Count = 70) -> None:
        super().__init__()
        self.rounds = rounds
        # By the place in `_PAIRS` of the folds that they left out.
        self.boosters: dict[int, Trees] = {}

    def columns(self, inputs: Sequence[str], relation: str) -> list[str]:
        return [title.format(relation) for title in _TITLES]

    def candidates(self, state: State) -> range:
        (relation,) = state.relations.values()
        return range(len(_TITLES) - relation.shared_key)

    def start(self, state: State) -> None:
        rows, self.boosters = Rows.labelled(state.labels, _MOST_ROWS), {}
        table, fold_of = self._inputs_of(state, rows.nodes)
        for number, pair in enumerate(_PAIRS):
            if (others := ~np.isin(fold_of, pair)).any():
                examples = Examples(table[others], Rows(rows.nodes, rows.labels[others], rows.weights[others]))
                columns = list(range(table.shape[1]))
                self.boosters[number] = Trees.grow("shallow", Schedule(0.1, self.rounds), columns, (), examples)

    def run(self, state: State) -> None:
        odds, _ = self._log_odds(state)
        state["h"] = torch.stack([_summaries(relation, odds)[..., 0] for relation in state.relations.values()], 1)

    def pick(self, state: State, wanted: Sequence[int]) -> Iterator[tuple[Sequence[int], Tensor]]:
        (relation,), (odds, reads) = state.relations.values(), state.memo(self, lambda: self._log_odds(state))
        yield wanted, _summaries(relation, odds)[state.targets, :, reads[state.targets]][:, list(wanted)]

    def _log_odds(self, state: State) -> tuple[Tensor, Tensor]:
        """(N, 1) log-odds, then in training a column for the rows of each fold; and the column that each row reads."""
        (table, fold_of), training = self._inputs_of(state, slice(None)), state.values.get("out_of_fold")
        odds = np.zeros((len(table), 1 if training is None else 1 + _FOLDS), np.float32)
        for fold in range(_FOLDS):
            rows, usual = np.flatnonzero(fold_of == fold), (fold + 1) % _FOLDS
            partners = np.array([usual, *(usual if other == fold else other for other in range(odds.shape[1] - 1))])
            for partner in set(partners.tolist()):
                if booster := self.boosters.get(_PAIRS.index((min(fold, partner), max(fold, partner)))):
                    odds[np.ix_(rows, partners == partner)] = booster.log_odds(table[rows])[:, None]
        device = state["h"].device
        reads = torch.from_numpy(1 + fold_of).to(device) * (0 if training is None else training)
        return torch.from_numpy(odds).to(device), reads

    def _inputs_of(self, state: State, nodes: Tensor | slice) -> tuple[np.ndarray, np.ndarray]:
        """The boosters' columns, and the folds."""
        h, relations = state["h"].detach().flatten(1), state.base_relations.values()
        strongest = h[:, : max(1, _MOST_SUMMARIES // len(_STATISTICS) // len(relations))].contiguous()
        summaries = (NeighbourStatistics().compute(relation, strongest, _STATISTICS) for relation in relations)
        joined = torch.cat([h[nodes], *(values[nodes] for each in summaries for _, values in each)], 1)
        table = joined.div_(self.resolution).round_().cpu().numpy()
        hashed = np.round(table[:, : min(h.shape[1], _HASHED_COLUMNS)] / 64).astype(np.int64)
        factors = 1_000_003 * np.arange(1, hashed.shape[1] + 1) ** 3 + 7919
        return table, (hashed @ factors) % 65_521 % _FOLDS

    def get_extra_state(self) -> Tensor:
        texts = {pair: trees.booster.model_to_string() for pair, trees in self.boosters.items()}
        return torch.frombuffer(bytearray(json.dumps(texts).encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        texts = json.loads(state.cpu().numpy().tobytes())
        self.boosters = {int(pair): Trees.from_text(text) for pair, text in texts.items()}


def _summaries(relation: Relation, odds: Tensor) -> Tensor:
    """(N, K) to (N, titles, K)."""
    risk = odds.sigmoid()
    mean, extremes = ops.neighbour_mean(relation, risk), (ops.neighbour_max, ops.neighbour_min)
    others = ops.neighbour_mean(relation, torch.cat([odds, mean], 1)).chunk(2, 1)
    return torch.stack([mean, *(extreme(relation, risk) for extreme in extremes), *others], 1)
