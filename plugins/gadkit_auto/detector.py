"""The detector."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gadkit import Graph, ops
from gadkit.hooks import Count
from gadkit.training import Detector, Validation
from gadkit_auto.neighbourhoods import HOPS, Feature, fill_neighbourhoods, statistics_for
from gadkit_auto.scaling import sample, scaler
from gadkit_auto.views import degrees, views_of


class Auto(Detector):
    """Boosted trees over graph features; without labels, outlier scores."""

    @dataclass(frozen=True)
    class Settings:
        rounds: Count = 1000

    @property
    def supervised(self) -> None:
        return None

    @property
    def hops(self) -> float:
        return HOPS

    def learn(self, graph: Graph, validation: Validation | None, rounds: int | None) -> int:
        import lightgbm

        views = views_of(self.schema_)
        self.scale_ = scaler(self._counts(), self._own(graph)[sample(graph.num_nodes)])
        self.trees_, self.features_ = None, []
        if graph.y is None:
            return 0
        width = min(32, self.scale_(self._own(graph)[:1]).shape[1])
        self.features_ = [
            Feature(index, statistic, signal)
            for index, view in enumerate(views)
            for statistic in statistics_for(view, graph)
            for signal in range(width)
        ]
        parameters = {"objective": "binary", "learning_rate": 0.05, "feature_fraction": 0.3, "max_bin": 63}
        parameters |= {"deterministic": True, "force_col_wise": True, "seed": self.seed, "verbose": -1}
        parameters |= {"num_threads": torch.get_num_threads(), "lambda_l2": 5, "min_data_in_leaf": 5}
        train = (graph.labels >= 0).nonzero()[:, 0]
        categorical = [column for column, count in enumerate(self._counts()) if count]
        data = lightgbm.Dataset(
            self._table(graph, train), graph.labels[train].cpu().numpy(), categorical_feature=categorical
        )
        checks = []
        if validation is not None:
            checks = [data.create_valid(self._table(graph, validation.nodes), validation.labels.cpu().numpy())]
            parameters["early_stopping_round"] = 40
        rounds = rounds or (self.settings.rounds if checks else min(200, self.settings.rounds))
        self.trees_ = lightgbm.train(parameters, data, rounds, checks)
        return max(1, self.trees_.num_trees())

    def raw_scores(self, graph: Graph, nodes: Tensor) -> Tensor:
        if self.trees_ is None:
            z = self.scale_(self._own(graph))
            gaps = [(z - ops.neighbour_mean(r, z, True)).square().mean(1) for r in graph.relations.values()]
            return (z.square().mean(1) + torch.stack(gaps).mean(0))[nodes]
        odds = self.trees_.predict(self._table(graph, nodes), raw_score=True, num_threads=torch.get_num_threads())
        return torch.from_numpy(odds).to(graph.device)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors = dict(self.scale_.state_dict())
        if self.trees_ is not None:
            tensors["trees"] = torch.frombuffer(bytearray(self.trees_.model_to_string().encode()), dtype=torch.uint8)
        return {"features": self.features_}, tensors

    def restore(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        import lightgbm

        text = tensors.pop("trees", None)
        self.trees_ = None if text is None else lightgbm.Booster(model_str=text.numpy().tobytes().decode())
        self.features_ = [Feature(*feature) for feature in description["features"]]
        self.scale_ = scaler(self._counts()).to(self.device)
        self.scale_.load_state_dict(tensors)

    def _counts(self) -> list[int]:
        return [0] * len(views_of(self.schema_)) + list(self.schema_.category_counts)

    def _own(self, graph: Graph) -> Tensor:
        return torch.cat([degrees(graph, views_of(self.schema_)), graph.x], 1)

    def _table(self, graph: Graph, nodes: Tensor) -> np.ndarray:
        own, derived = self._own(graph), torch.empty(len(nodes), len(self.features_))
        fill_neighbourhoods(
            derived, graph, views_of(self.schema_), self.scale_(own), self.features_, nodes, lambda _: None
        )
        return torch.cat([own[nodes].cpu(), derived], 1).numpy()
