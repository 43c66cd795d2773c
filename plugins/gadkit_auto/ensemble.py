"""The supervised model: boosters, and perhaps a network, whose log-odds are averaged."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

import gadkit
from gadkit import Graph
from gadkit.progress import progress_bar
from gadkit.training import Detector, tensors_under
from gadkit_auto.blending import Line
from gadkit_auto.neighbourhoods import HOPS
from gadkit_auto.table import Layout, Table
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
    """The *blind* members and the network, whose weights add up to 1, score any node.

    The *informed* members, which read labels, take over their weights' share where a node has labelled surroundings.
    """

    layout: Layout
    members: list[Member]
    learning_rate: float
    # The mean coverage of the training nodes.
    coverage: float
    blind_line: Line
    informed_line: Line
    network: Detector | None = None
    network_weight: float = 0.0

    @property
    def reads_labels(self) -> bool:
        return any(member.reads_labels for member in self.members)

    @property
    def hops(self) -> float:
        return HOPS if self.network is None else max(HOPS, self.network.hops)

    def scores(self, graph: Graph, nodes: Tensor, progress: bool) -> Tensor:
        odds, by_network = np.empty(len(nodes)), np.zeros(len(nodes))
        if self.network is not None:
            by_network = self.network_weight * network_odds(self.network, graph, nodes, self.layout.base_rate)
        with progress_bar("Scoring", len(self.layout.views) + _TREE_STEPS, progress) as step:
            for run, table in self.layout.in_chunks(graph, nodes, step):
                odds[run] = self._log_odds(table, by_network[run])
                for _ in range(*(_TREE_STEPS * end // len(nodes) for end in (run.start, run.stop))):
                    step("trees")
        return torch.from_numpy(odds).to(graph.device)

    def trust(self, table: Table) -> np.ndarray:
        return np.minimum(table.coverage / (_FULL_TRUST * self.coverage), 1)

    def importances(self) -> dict[str, float]:
        gains, informed = np.zeros(self.layout.width), sum(each.weight for each in self.members if each.reads_labels)
        for member in self.members:
            gains += member.trees.gains(len(gains)) * member.weight * (1 if member.reads_labels else 1 - informed)
        # A user's column may be called like a derived one.
        names, name_of = np.unique(self.layout.names, return_inverse=True)
        shares = np.bincount(name_of, gains / (gains.sum() or 1))
        return {str(names[place]): float(shares[place]) for place in np.argsort(-shares) if shares[place]}

    def _log_odds(self, table: Table, by_network: np.ndarray) -> np.ndarray:
        informed = [member for member in self.members if member.reads_labels]
        trust = self.trust(table) if informed else np.zeros(len(by_network))
        blind = [member for member in self.members if not member.reads_labels]
        odds = self.blind_line(_weighted(blind, table.values) + by_network)
        if trust.any():
            blended = _weighted(informed, table.values) + (1 - sum(member.weight for member in informed)) * odds
            odds += trust * (self.informed_line(blended) - odds)
        return odds

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        layout, scale = self.layout.export()
        members = [
            {
                "columns": each.trees.columns,
                "style": each.style,
                "reads_labels": each.reads_labels,
                "weight": each.weight,
            }
            for each in self.members
        ]
        description = {"layout": layout, "members": members, "learning_rate": self.learning_rate}
        description |= {"coverage": self.coverage, "lines": [self.blind_line, self.informed_line], "network": None}
        tensors = {f"trees.{number}": member.trees.to_tensor() for number, member in enumerate(self.members)}
        tensors |= {f"scale.{name}": tensor for name, tensor in scale.items()}
        if self.network is not None:
            learned, weights = self.network.export()
            description["network"] = {
                "detector": self.network.name,
                "settings": self.network.all_settings(),
                "rounds": self.network.rounds_,
                "weight": self.network_weight,
                "learned": learned,
            }
            tensors |= {f"network.{name}": tensor for name, tensor in weights.items()}
        return description, tensors

    @classmethod
    def restore(cls, owner: Detector, description: dict[str, Any], tensors: dict[str, Tensor]) -> "Ensemble":
        layout = Layout.restore(owner.schema_, description["layout"], tensors_under("scale.", tensors), owner.device)
        members = [
            Member(
                Trees.from_tensor(tensors[f"trees.{number}"], each["columns"]),
                each["style"],
                each["reads_labels"],
                each["weight"],
            )
            for number, each in enumerate(description["members"])
        ]
        blind_line, informed_line = (Line(*line) for line in description["lines"])
        ensemble = cls(
            layout, members, description["learning_rate"], description["coverage"], blind_line, informed_line
        )
        if (stored := description["network"]) is None:
            return ensemble
        network = network_for(owner, stored["detector"], stored["settings"])
        network.restore(stored["learned"], tensors_under("network.", tensors))
        network.rounds_ = stored["rounds"]
        return replace(ensemble, network=network, network_weight=stored["weight"])


def network_for(owner: Detector, name: str, settings: dict[str, Any]) -> Detector:
    network = gadkit.detector(name, seed=owner.seed, device=owner.device, progress=owner.progress, **settings)
    network.schema_ = owner.schema_
    return network


def network_odds(network: Detector, graph: Graph, nodes: Tensor, base_rate: float) -> np.ndarray:
    """Its loss weighs the classes equally, which adding the base rate's log-odds undoes."""
    with torch.no_grad():
        return network.raw_scores(graph.with_labels(None), nodes).double().cpu().numpy() + logit(base_rate)


def _weighted(members: list[Member], table: np.ndarray) -> np.ndarray:
    return sum((member.weight * member.trees.log_odds(table) for member in members), np.zeros(len(table)))
