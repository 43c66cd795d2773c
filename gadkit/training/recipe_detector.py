"""The usual kind of detector: a recipe of parts, trained by the one loop."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from gadkit import ranks
from gadkit.errors import InputError, unknown_name
from gadkit.features.schema import Schema
from gadkit.graph import Graph
from gadkit.graph.mapped import digest_of
from gadkit.hooks import State
from gadkit.scaling import ReceptiveField
from gadkit.torch_state import default_modes
from gadkit.training.base import Detector
from gadkit.training.checkpoint import Checkpoint
from gadkit.training.fingerprints import detector_fingerprint, graph_fingerprint
from gadkit.training.idle_settings import settings_without_parts
from gadkit.training.loop import TrainingSettings, train
from gadkit.training.metrics import Validation
from gadkit.training.network import Network
from gadkit.training.nodes import exact_subgraphs
from gadkit.training.randomness import seeded
from gadkit.training.recipe import Recipe, Use
from gadkit.training.strategies import Whole, strategy_for
from gadkit.training.strategies.batched import scoring_subgraphs
from gadkit.training.strategies.trial import obstacle

# Lets a recipe be checked before any graph is seen.
_ANY_SCHEMA = Schema(num_features=1, relations=["first", "second"])
_SELECTION_SETTINGS = ("patience", "select_by", "validate_every")


class RecipeDetector(Detector):
    """A subclass gives `Settings`, derived from `TrainingSettings`, and `recipe`.

    Users may also name a slot as a setting: `filter="chebyshev"`, `filter={"name": "chebyshev", "order": 3}`, or
    `filter.order=3`. Every recipe also takes `sampler`, `neighbours`, `batches` and `extra_losses`.
    """

    Settings: ClassVar[Any] = TrainingSettings
    brief: ClassVar[Mapping[str, Any]] = {"epochs": 3}
    network_: Network
    # The schema for which partitioning has been tried.
    _partitionable: Schema | None = None

    def recipe(self, schema: Schema) -> Recipe:
        raise NotImplementedError

    def configure(self, settings: dict[str, Any]) -> None:
        own = {field.name for field in fields(self.Settings)}
        super().configure({name: value for name, value in settings.items() if name in own})
        slots = {*self.recipe(_ANY_SCHEMA).slots, "sampler", "neighbours", "batches", "extra_losses"}
        self.choices: dict[str, Any] = {}
        # Sorted, so that a slot's part comes before its dotted settings.
        for name in sorted(settings.keys() - own):
            slot, _, key = name.partition(".")
            if slot not in slots:
                raise unknown_name(f"setting of {self.name}:", name, own | slots)
            chosen = self.choices.get(slot, {})
            chosen = chosen if isinstance(chosen, dict) else {"name": chosen}
            self.choices[slot] = chosen | {key: settings[name]} if key else settings[name]
        network = self.unbuilt_network(_ANY_SCHEMA)
        self._supervised, self._batched = network.supervised, network.batch_sampler is not None

    def idle_settings(self) -> dict[str, str]:
        def recipe_for(settings: Any) -> Recipe:
            other = copy.copy(self)
            other.settings = settings
            return other.recipe(_ANY_SCHEMA)

        unused = settings_without_parts(recipe_for, self.settings, self.choices)
        idle = dict.fromkeys(unused, "the part that takes it was replaced, or has a weight of 0")
        if not self._supervised:
            idle |= dict.fromkeys(_SELECTION_SETTINGS, f"without labels, {self.name} keeps its last epoch")
        return idle

    def all_settings(self) -> dict[str, Any]:
        return super().all_settings() | self.choices

    def unbuilt_network(self, schema: Schema) -> Network:
        recipe = self.recipe(schema)
        scales = {slot: use for slot, use in recipe.slots.items() if (use.kind, use.name) == ("encoder", "scale")}
        scales = {
            slot: Use("encoder", "scale", **{"method": self.settings.scaling} | use.settings)
            for slot, use in scales.items()
        }
        return Network(replace(recipe, slots={**recipe.slots, **scales}).with_choices(self.choices))

    @property
    def supervised(self) -> bool:
        return self._supervised

    @property
    def reads_labels(self) -> bool:
        return self.network_.reads_labels

    @property
    def hops(self) -> float:
        return self.network_.hops

    @property
    def batched(self) -> bool:
        return self._batched

    def require_runnable(self) -> None:
        schema, together = getattr(self, "schema_", _ANY_SCHEMA), ranks.current()
        if together is None or self.batched or self._partitionable is schema:
            return
        network = self.unbuilt_network(schema)
        if reason := obstacle(network, schema, together):
            batches = "" if math.isinf(network.hops) else ", or in mini-batches with --set sampler=neighbours"
            raise InputError(f"{self.name} cannot run partitioned. {reason} Run it in one process{batches}.")
        self._partitionable = schema

    def fields(self, graph: Graph, nodes: Tensor) -> Iterator[ReceptiveField] | None:
        if self.batched:
            return scoring_subgraphs(self.network_, graph, nodes, self.seed)
        return exact_subgraphs(graph, nodes, self.network_.exact_hops, self.network_.reads_sides)

    def learn(self, graph: Graph, validation: Validation | None, rounds: int | None) -> int:
        epochs, random_state = rounds or self.settings.epochs, torch.get_rng_state()
        self._adopt(self.unbuilt_network(self.schema_))

        def identity() -> str:
            tensors = [random_state, *((validation.nodes, validation.labels) if validation else ())]
            code = detector_fingerprint(self, self.network_.slots.values())
            return f"{code} {graph_fingerprint(graph)} {[digest_of(each) for each in tensors]} {epochs}"

        strategy = strategy_for(self.network_)(
            self.network_, graph, self.schema_, self.seed, self.device, training=True
        )
        return train(strategy, validation, self.settings, epochs, Checkpoint(identity), self.progress)

    def raw_scores(self, graph: Graph, nodes: Tensor) -> Tensor:
        is_field = any(relation.in_subgraph for relation in graph.relations.values())
        kind = Whole if is_field else strategy_for(self.network_)
        return kind(self.network_, graph, self.schema_, self.seed, self.device).scores(nodes)

    @default_modes()
    def outputs(self, graph: Graph, *, use_all_labels: bool = False) -> State:
        """Every named value of one scoring pass over the whole graph, on one device.

        Args:
            graph: any that `score` takes.
            use_all_labels: whether a model that reads labels may read those of its held-out nodes, for any node.

        Returns:
            The state after the pass. `outputs(graph)["h"]` is the last embedding, with a row per node.
        """
        graph, network = self.prepare(graph, use_all_labels), self.network_
        if sampler := network.batch_sampler:
            everyone = torch.arange(graph.num_nodes, device=graph.device)
            graph = sampler.eval().field(graph, everyone, network.batch_hops, self.seed, network.reads_sides).graph
        with seeded(self.seed, self.device), torch.no_grad():
            return network.outputs(network.prepare(graph.to(self.device), self.schema_, self.seed))

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        # The file holds the whole recipe, so it opens the same when a later release has other defaults.
        return self.network_.recipe.to_json(), dict(self.network_.state_dict())

    def restore(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self._adopt(Network(Recipe.from_json(description)))
        self.network_.load_state_dict(tensors)

    def _adopt(self, network: Network) -> None:
        # Built on the CPU, so that a seed gives the same first weights on every device.
        network.build(self.schema_, self.seed)
        self.network_ = network.to(self.device)
