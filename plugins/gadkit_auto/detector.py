"""The detector, which chooses between the model with labels and the one without."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from gadkit import Graph, InputError
from gadkit.explain import DerivedColumns
from gadkit.features import Choice, FeatureTable
from gadkit.hooks import Count
from gadkit.scaling import ReceptiveField
from gadkit.training import Detector, Validation, default_modes, exact_subgraphs
from gadkit_auto import format_1
from gadkit_auto.effort import NETWORK, Workload
from gadkit_auto.ensemble import Ensemble
from gadkit_auto.learning import learn_ensemble, relearn_ensemble
from gadkit_auto.outliers import Outliers
from gadkit_auto.selection import default_families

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
        # Whether `residual-gnn` is tried as a member, on graphs where the effort affords it.
        neural: bool = True
        # The feature families, each a name or a mapping of `name` and settings. None gives the default ones.
        features: Any = None
        extra_features: Any = ()

    brief: ClassVar[Mapping[str, Any]] = {"rounds": 8}

    model_: Ensemble | Outliers

    def configure(self, settings: dict[str, Any]) -> None:
        super().configure(settings)
        named = map(Choice.of, (*_listed(self.settings.features), *_listed(self.settings.extra_features)))
        for choice in named:
            if "labels" in choice.factory.reads and not self.settings.neighbour_labels:
                raise InputError(f"The family {choice.name!r} reads labels, which neighbour_labels=False forbids.")

    def _choices(self, defaults: tuple[str, ...]) -> list[Choice]:
        own, choices = self.settings, list[Choice]()
        for given in (*_listed(defaults if own.features is None else own.features), *_listed(own.extra_features)):
            choice = Choice.of(given)
            if choice not in choices and (own.neighbour_labels or "labels" not in choice.factory.reads):
                choices.append(choice)
        return choices

    @property
    def draws_in_scoring(self) -> bool:
        # A family of the user's might.
        return self.settings.features is not None or bool(self.settings.extra_features)

    @property
    def supervised(self) -> None:
        return None

    @property
    def reads_labels(self) -> bool:
        return self.model_.reads_labels

    @property
    def hops(self) -> float:
        return self.model_.hops

    def fields(self, graph: Graph, nodes: Tensor) -> Iterator[ReceptiveField] | None:
        return exact_subgraphs(graph, nodes, self.hops)

    def importances(self) -> dict[str, float]:
        """The features that the trees use, by name, with their shares of the gain, from the largest down."""
        return self._ensemble.importances()

    @default_modes()
    @torch.no_grad()
    def features(self, graph: Graph, *, use_all_labels: bool = False) -> FeatureTable:
        """The named columns that the trees read, for a model of your own.

        A labelled node's label features are out-of-fold, and leave out the labels of this model's validation and test
        nodes, so the table is safe to train and test on. Other nodes read the labels that `score` gives them.

        Args:
            graph: any that the model can score.
            use_all_labels: whether every node may read the validation and test labels too.

        Returns:
            A table with one row per node, and the methods `to_pandas`, `to_polars`, `to_arrow` and `write_parquet`.
        """
        pipeline, prepared = self._ensemble.pipeline, self.prepare(graph, use_all_labels)
        known, others = (((graph.labels >= 0) == labelled).nonzero()[:, 0] for labelled in (True, False))
        groups = [(others[places], each) for places, each in self.prepared_groups(graph, others, use_all_labels)]
        placed = ((nodes, each.to(self.device)) for nodes, each in [(known, prepared), *groups] if len(nodes))
        return FeatureTable.of(pipeline, graph, placed)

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
        work = Workload.of(graph, settings.effort)
        roles = tuple(role for role in work.roles if settings.neural or role is not NETWORK)
        work = replace(work, roles=roles, rounds=rounds or settings.rounds or work.rounds)
        if rounds is not None and isinstance(earlier, Ensemble):
            self.model_ = relearn_ensemble(self, graph, earlier, work)
        else:
            self.model_ = learn_ensemble(self, graph, validation, self._choices(default_families(graph, work)), work)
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
