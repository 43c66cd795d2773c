"""GHRN's two phases: one BWGNN finds the edges to delete, and a second learns on what is left."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from gadkit import Graph, InputError
from gadkit.graph import union
from gadkit.hooks import Probability, registry
from gadkit.training import Detector, Method, Presets, Validation, tensors_under
from gadkit_ghrn.pruning import prune


class GHRN(Detector):
    """BWGNN on a graph without its most heterophilous edges. It takes BWGNN's settings and presets too."""

    @dataclass(frozen=True)
    class Settings:
        prune_share: Probability = 0.015
        signal: Literal["predictions", "features"] = "predictions"

    presets: ClassVar[Presets] = {"paper": {}, "paper-amazon": {}}
    brief: ClassVar[Mapping[str, Any]] = {"epochs": 3}

    # `guide`, which is absent when features are the signal, and `final`.
    phases_: dict[str, Method]
    guide_rounds_ = 0

    def configure(self, settings: dict[str, Any]) -> None:
        own = {field.name: settings.pop(field.name) for field in fields(self.Settings) if field.name in settings}
        super().configure(own)
        shared = {"seed": self.seed, "device": self.device, "preset": self.preset, "progress": self.progress}
        self.backbone = registry().get("detector", "bwgnn")("bwgnn", **shared, **settings)
        if self.backbone.batched:
            raise InputError("ghrn ranks all edges of the graph together, so it cannot run in mini-batches.")

    def idle_settings(self) -> dict[str, str]:
        return {} if self.settings.prune_share else {"signal": "prune_share is 0"}

    def refuse_idle_settings(self) -> None:
        super().refuse_idle_settings()
        self.backbone.refuse_idle_settings()

    def all_settings(self) -> dict[str, Any]:
        return super().all_settings() | self.backbone.all_settings()

    @property
    def reads_labels(self) -> bool:
        return self.phases_["final"].reads_labels

    @property
    def hops(self) -> float:
        # Whether an edge is deleted depends on its rank among all edges.
        return math.inf

    def learn(self, graph: Graph, validation: Validation | None, rounds: int | None) -> int:
        self._new_phases()
        if "guide" in self.phases_:
            # Both phases start from the seed, so that without pruning the second is plain BWGNN.
            with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                self.guide_rounds_ = self.phases_["guide"].learn(graph, validation, rounds and self.guide_rounds_)
        return self.phases_["final"].learn(self._pruned(graph), validation, rounds)

    def raw_scores(self, graph: Graph, nodes: Tensor) -> Tensor:
        return self.phases_["final"].raw_scores(self._pruned(graph), nodes)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        description: dict[str, Any] = {"guide_rounds": self.guide_rounds_}
        tensors: dict[str, Tensor] = {}
        for name, phase in self.phases_.items():
            description[name], learned = phase.export()
            tensors |= {f"{name}.{key}": tensor for key, tensor in learned.items()}
        return description, tensors

    def restore(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self._new_phases()
        self.guide_rounds_ = description["guide_rounds"]
        for name, phase in self.phases_.items():
            phase.restore(description[name], tensors_under(f"{name}.", tensors))

    def _new_phases(self) -> None:
        names = ["guide", "final"] if self.settings.signal == "predictions" else ["final"]
        self.phases_ = {name: self.member("bwgnn", **self.backbone.all_settings()) for name in names}

    @torch.no_grad()
    def _pruned(self, graph: Graph) -> Graph:
        if "guide" in self.phases_:
            odds = self.phases_["guide"].raw_scores(graph, torch.arange(graph.num_nodes, device=graph.device))
            signal = torch.stack([-odds, odds], 1).sigmoid()
        else:
            # A common factor changes no rank, and keeps the products finite.
            signal = graph.x.nan_to_num()
            signal = signal / signal.abs().max().clamp(min=1)
        how = signal, self.settings.prune_share, self.seed
        if self.backbone.settings.form == "homo":
            merged = union(graph.relations.values(), self.seed)
            return graph.with_relations(dict.fromkeys(graph.relations, prune(merged, *how)))
        return graph.with_relations({name: prune(relation, *how) for name, relation in graph.relations.items()})
