"""The supervised model: boosters, and perhaps a network, whose log-odds are averaged."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gadkit import Graph
from gadkit.explain import DerivedColumns
from gadkit.features import FeatureRows, Pipeline
from gadkit.progress import progress_bar
from gadkit.training import Method, tensors_under
from gadkit_auto.blending import Platt
from gadkit_auto.selection import added_columns
from gadkit_auto.trees import Trees

# Label features count in full once a node's surroundings are labelled this densely, relative to training.
_FULL_TRUST = 0.25
# Of the progress bar.
_TREE_STEPS = 4


@dataclass(frozen=True)
class Member:
    trees: Trees
    style: str
    reads_labels: bool
    weight: float = 1.0


@dataclass(frozen=True)
class Ensemble:
    """The members without label features and the network, whose weights add up to 1, score any node.

    The members with label features take over their weights' share where a node has labelled surroundings.
    """

    pipeline: Pipeline
    members: list[Member]
    learning_rate: float
    # The mean coverage of the training nodes.
    coverage: float
    # For the blend without label features, and for that with them.
    scalings: tuple[Platt, Platt] = (Platt(), Platt())
    # Each column's median among the normal training rows.
    typical: Tensor | None = None
    network: Method | None = None
    # In each of the two blends.
    network_weights: tuple[float, ...] = (0.0, 0.0)

    @property
    def reads_labels(self) -> bool:
        return any(member.reads_labels for member in self.members)

    @property
    def hops(self) -> float:
        return max(self.pipeline.hops, 0 if self.network is None else self.network.hops)

    def scores(self, graph: Graph, nodes: Tensor, progress: bool) -> Tensor:
        odds, by_network = np.empty(len(nodes)), self.network_odds(graph, nodes)
        with progress_bar("Scoring", len(self.pipeline.own.views) + _TREE_STEPS, progress) as step:
            for run, rows in self.pipeline.chunks(graph, nodes, step=step):
                odds[run] = self._log_odds(rows, by_network[run])
                for _ in range(*(_TREE_STEPS * end // len(nodes) for end in (run.start, run.stop))):
                    step("trees")
        return torch.from_numpy(odds).to(graph.device)

    @torch.no_grad()
    def network_odds(self, graph: Graph, nodes: Tensor) -> np.ndarray:
        if self.network is None:
            return np.zeros(len(nodes))
        return self.network.raw_scores(graph.with_labels(None), nodes).double().cpu().numpy()

    def trust(self, rows: FeatureRows) -> np.ndarray:
        return np.minimum(rows.coverage / (_FULL_TRUST * self.coverage), 1)

    def importances(self) -> dict[str, float]:
        gains, taken = np.zeros(self.pipeline.width), sum(each.weight for each in self.members if each.reads_labels)
        for member in self.members:
            gains += member.trees.gains(len(gains)) * member.weight * (1 if member.reads_labels else 1 - taken)
        shares = gains / (gains.sum() or 1)
        return {self.pipeline.names[place]: float(shares[place]) for place in np.argsort(-shares) if shares[place]}

    def derived_columns(self, graph: Graph, node: Tensor) -> DerivedColumns | None:
        if (
            not (columns := [column for some in added_columns(self.pipeline) for column in some])
            or self.typical is None
        ):
            return None
        ((_, (row, coverage)),), by_network = self.pipeline.chunks(graph, node), self.network_odds(graph, node)

        def raw_scores(changed: Tensor) -> Tensor:
            rows = row.repeat(len(changed), 0)
            rows[:, columns] = changed.cpu().numpy()
            return torch.from_numpy(self._log_odds(FeatureRows(rows, coverage), by_network))

        names = [self.pipeline.names[column] for column in columns]
        return DerivedColumns(names, torch.from_numpy(row[0, columns]), self.typical[columns], raw_scores)

    def _log_odds(self, rows: FeatureRows, by_network: np.ndarray) -> np.ndarray:
        without, with_labels = (
            [each for each in self.members if each.reads_labels == reads] for reads in (False, True)
        )
        odds = self.scalings[0](_weighted(without, rows.values) + self.network_weights[0] * by_network)
        if with_labels and (trust := self.trust(rows)).any():
            rest = 1 - sum(member.weight for member in with_labels) - self.network_weights[1]
            blended = _weighted(with_labels, rows.values) + rest * odds + self.network_weights[1] * by_network
            odds += trust * (self.scalings[1](blended) - odds)
        return odds

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        pipeline, fitted = self.pipeline.export()
        members = [vars(member) | {"trees": member.trees.columns} for member in self.members]
        description = {name: getattr(self, name) for name in ("learning_rate", "coverage", "scalings")}
        description |= {"pipeline": pipeline, "members": members, "network": None}
        tensors = {f"trees.{number}": member.trees.to_tensor() for number, member in enumerate(self.members)}
        tensors |= {f"pipeline.{name}": tensor for name, tensor in fitted.items()}
        tensors |= {} if self.typical is None else {"typical": self.typical}
        if self.network is not None:
            learned, weights = self.network.export()
            description["network"] = {
                "detector": self.network.name,
                "settings": self.network.all_settings(),
                "rounds": self.network.rounds_,
                "weights": self.network_weights,
                "learned": learned,
            }
            tensors |= {f"network.{name}": tensor for name, tensor in weights.items()}
        return description, tensors

    @classmethod
    def restore(cls, owner: Method, saved: dict[str, Any], tensors: dict[str, Tensor]) -> "Ensemble":
        pipeline = Pipeline.restore(owner.schema_, saved["pipeline"], tensors_under("pipeline.", tensors), owner.device)
        members = [
            Member(**each | {"trees": Trees.from_tensor(tensors[f"trees.{number}"], each["trees"])})
            for number, each in enumerate(saved["members"])
        ]
        scalings = Platt(*saved["scalings"][0]), Platt(*saved["scalings"][1])
        ensemble = cls(pipeline, members, saved["learning_rate"], saved["coverage"], scalings, tensors.get("typical"))
        if (stored := saved["network"]) is None:
            return ensemble
        network = owner.member(stored["detector"], **stored["settings"])
        network.restore(stored["learned"], tensors_under("network.", tensors))
        network.rounds_ = stored["rounds"]
        return replace(ensemble, network=network, network_weights=tuple(stored["weights"]))


def _weighted(members: list[Member], table: np.ndarray) -> np.ndarray:
    return sum((member.weight * member.trees.log_odds(table) for member in members), np.zeros(len(table)))
