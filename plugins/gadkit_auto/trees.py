"""One LightGBM booster over some columns of a table."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gadkit_auto.rows import Rows

if TYPE_CHECKING:
    from lightgbm import Booster

_STYLES: dict[str, dict[str, Any]] = {
    "shallow": {"num_leaves": 6, "feature_fraction": 0.2},
    "medium": {"num_leaves": 24, "feature_fraction": 0.4, "max_bin": 63},
    "deep": {"num_leaves": 63, "feature_fraction": 0.3},
    "random": {"num_leaves": 31, "feature_fraction": 0.3, "extra_trees": True},
    "small random": {"num_leaves": 8, "feature_fraction": 0.55, "extra_trees": True},
}
# A validation set with few anomalies can favour the very first round by chance.
_LEAST_ROUNDS = 25
_FINE_BINS_UP_TO_COLUMNS = 256
_ROWS_AT_ONCE = 1 << 16


class Examples(NamedTuple):
    # A NumPy array or, for training without validation, a SciPy matrix.
    table: Any
    rows: Rows


class Schedule(NamedTuple):
    learning_rate: float
    rounds: int
    # Rounds without a lower validation loss before training stops.
    patience: int = 0


@dataclass(frozen=True)
class Trees:
    booster: "Booster"
    columns: list[int]

    @classmethod
    def grow(
        cls,
        style: str,
        schedule: Schedule,
        columns: list[int],
        categorical: Collection[int],
        train: Examples,
        validation: Examples | None = None,
    ) -> "Trees":
        lightgbm = _lightgbm()
        parameters = _parameters(style, train.table.shape[0], len(columns)) | {
            "learning_rate": schedule.learning_rate,
            "seed": int(torch.randint(2**31 - 1, ())),
        }
        data = lightgbm.Dataset(
            train.table[:, columns] if sp.issparse(train.table) else train.table.take(columns, 1),
            train.rows.labels,
            weight=train.rows.weights,
            categorical_feature=[place for place, column in enumerate(columns) if column in categorical],
            params=parameters,
        )
        booster = lightgbm.Booster(parameters, data)
        if validation is not None:
            table, rows = validation
            booster.add_valid(
                data.create_valid(table.take(columns, 1), rows.labels, rows.weights, params=parameters), ""
            )
        best_loss, best_round = np.inf, schedule.rounds
        for done in range(1, schedule.rounds + 1):
            booster.update()
            if validation is None or done < _LEAST_ROUNDS:
                continue
            loss = booster.eval_valid()[0][2]
            if loss < best_loss:
                best_loss, best_round = loss, done
            elif done - best_round >= schedule.patience:
                break
        # Read back from text, which frees the training data and is what a loaded model will hold.
        return cls.from_text(booster.model_to_string(best_round), columns)

    @classmethod
    def from_tensor(cls, text: Tensor, columns: list[int]) -> "Trees":
        return cls.from_text(text.numpy().tobytes().decode(), columns)

    @classmethod
    def from_text(cls, text: str, columns: list[int] | None = None) -> "Trees":
        booster = _lightgbm().Booster(model_str=text)
        return cls(booster, list(range(booster.num_feature())) if columns is None else columns)

    def to_tensor(self) -> Tensor:
        return torch.frombuffer(bytearray(self.booster.model_to_string().encode()), dtype=torch.uint8)

    @property
    def rounds(self) -> int:
        return self.booster.num_trees()

    def log_odds(self, table: np.ndarray) -> np.ndarray:
        odds = np.empty(len(table))
        for first in range(0, len(table), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            block = table[rows].take(self.columns, 1)
            odds[rows] = self.booster.predict(block, raw_score=True, num_threads=torch.get_num_threads())
        return odds

    def gains(self, width: int) -> np.ndarray:
        """Each column's share of the fall in training loss, for a table of that width."""
        gains = np.zeros(width)
        gains[self.columns] = self.booster.feature_importance("gain")
        return gains / (gains.sum() or 1)


def strongest(gains: np.ndarray, count: int) -> list[int]:
    return np.argsort(-gains, kind="stable")[:count].tolist()


def tree_work(style: str, rows: int, width: int, scored: int, rounds: int) -> float:
    """Of binning a table, growing these rounds, and scoring with them. The factors were fitted to timings."""
    own = _parameters(style, rows, width)
    per_leaf = 4e-6 + 3.3e-9 * width * own["feature_fraction"] * own["max_bin"]
    per_round = 1.1e-7 * rows + min(own["num_leaves"], rows / 40) * per_leaf + 5e-8 * scored
    return 3e-7 * min(rows, 20_000) * width + rounds * per_round


@cache
def _lightgbm() -> ModuleType:
    import lightgbm

    if sys.platform == "darwin":
        # There it brings an OpenMP runtime beside torch's, and a thread that either starts for it can crash.
        # Reading a model ignores `num_threads`, so the cap is set through the C API.
        lightgbm.basic._LIB.LGBM_SetMaxThreads(1)
    return lightgbm


def _parameters(style: str, rows: int, width: int) -> dict[str, Any]:
    leaf_rows = int(np.clip(rows // 50, 2, 20))
    return _STYLES[style] | {
        "objective": "binary",
        "feature_fraction": max(_STYLES[style]["feature_fraction"], min(1, 6 / width)),
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "lambda_l2": 5,
        "min_data_in_leaf": leaf_rows,
        "min_data_per_group": leaf_rows,
        "max_bin": _STYLES[style].get("max_bin", 255 if width <= _FINE_BINS_UP_TO_COLUMNS else 63),
        "bin_construct_sample_cnt": 20_000,
        "deterministic": True,
        # Otherwise LightGBM chooses the layout by timing both.
        "force_col_wise": True,
        "num_threads": torch.get_num_threads(),
        "verbose": -1,
    }
