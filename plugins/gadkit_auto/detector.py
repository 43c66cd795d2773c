"""The detector, which chooses between the model with labels and the one without."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from torch import Tensor

from gadkit import Graph, InputError, ops
from gadkit.explain import DerivedColumns
from gadkit.features import Choice
from gadkit.hooks import Count
from gadkit.training import Detector, Validation, exact_fields
from gadkit_auto import format_1
from gadkit_auto.effort import affords_network, workload_for
from gadkit_auto.ensemble import Ensemble
from gadkit_auto.learning import learn_ensemble, relearn_ensemble
from gadkit_auto.outliers import Outliers
from gadkit_auto.selection import DEFAULT_FAMILIES

_NETWORK = {"hidden": 32, "epochs": 150, "patience": 25}
# Scoring fewer nodes is over before a bar could be read.
_PROGRESS_FROM_NODES = 100_000


class Auto(Detector):
    """Boosted trees over graph features, blended on validation data; without labels, outlier scores."""

    @dataclass(frozen=True)
    class Settings:
        effort: Literal["auto", "quick", "thorough"] = "auto"
        # The most rounds of any booster. None leaves it to the effort.
        rounds: Count | None = None
        # Whether the labels of other nodes may become features.
        neighbour_labels: bool = True
        # Whether BWGNN is tried as a member, on graphs where it is cheap.
        neural: bool = True
        # The feature families, each a name or a mapping of `name` and settings. None gives the default ones.
        features: Any = None
        extra_features: Any = ()

    brief: ClassVar[Mapping[str, Any]] = {"rounds": 8}

    model_: Ensemble | Outliers

    def configure(self, settings: dict[str, Any]) -> None:
        super().configure(settings)
        own = self.settings
        given = [*_listed(DEFAULT_FAMILIES if own.features is None else own.features), *_listed(own.extra_features)]
        self._choices: list[Choice] = []
        for choice in map(Choice.of, given):
            if choice not in self._choices and (own.neighbour_labels or "labels" not in choice.factory.reads):
                self._choices.append(choice)

    @property
    def supervised(self) -> None:
        return None

    @property
    def reads_labels(self) -> bool:
        return self.model_.reads_labels

    @property
    def hops(self) -> float:
        return self.model_.hops

    def fields(self, graph: Graph, nodes: Tensor) -> Iterator[ops.ReceptiveField] | None:
        return exact_fields(graph, nodes, self.hops)

    def importances(self) -> dict[str, float]:
        """The features that the trees use, by name, with their shares of the gain, from the largest down."""
        return self._ensemble.importances()

    def derived_columns(self, graph: Graph, node: Tensor) -> DerivedColumns | None:
        """For explanations: the columns of the families that the user added."""
        return self.model_.derived_columns(graph, node) if isinstance(self.model_, Ensemble) else None

    @property
    def _ensemble(self) -> Ensemble:
        self._require_fitted()
        if isinstance(self.model_, Outliers):
            raise InputError("This model was fitted without labels, so it has no trees. Use explain for single nodes.")
        return self.model_

    def learn(self, graph: Graph, validation: Validation | None, rounds: int | None) -> int:
        if graph.y is None:
            if self.settings.features is not None or self.settings.extra_features:
                raise InputError("features and extra_features choose the trees' columns, and the trees need labels.")
            self.model_ = Outliers.learn(graph, self.schema_)
            return 0
        settings, earlier = self.settings, getattr(self, "model_", None)
        work = workload_for(graph, settings.effort)
        work = replace(work, rounds=rounds or settings.rounds or work.rounds)
        if rounds is not None and isinstance(earlier, Ensemble):
            self.model_ = relearn_ensemble(self, graph, earlier, work)
        else:
            network = None
            if settings.neural and settings.effort != "quick" and affords_network(graph):
                network = self.member("bwgnn", **_NETWORK | {"epochs": min(_NETWORK["epochs"], work.rounds)})
            self.model_ = learn_ensemble(self, graph, validation, self._choices, work, network)
        return max((member.trees.rounds for member in self.model_.members), default=1)

    def raw_scores(self, graph: Graph, nodes: Tensor) -> Tensor:
        return self.model_.scores(graph, nodes, self.progress and len(nodes) >= _PROGRESS_FROM_NODES)

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        description, tensors = self.model_.export()
        return {"supervised": isinstance(self.model_, Ensemble), **description}, tensors

    def restore(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        if "layout" in description:
            description, tensors = format_1.upgraded(self.schema_, description, tensors)
        if description["supervised"]:
            self.model_ = Ensemble.restore(self, description, tensors)
        else:
            self.model_ = Outliers.restore(self.schema_, description, tensors, self.device)


def _listed(families: Any) -> list[Any]:
    return list(families) if isinstance(families, list | tuple) else [] if families is None else [families]
