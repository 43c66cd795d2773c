"""The usual kind of detector: a recipe of parts, trained by the one loop."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from gadkit.errors import InputError, unknown_name
from gadkit.graph import Graph
from gadkit.hooks import State
from gadkit.training.base import Detector
from gadkit.training.loop import TrainingSettings, train
from gadkit.training.metrics import Validation
from gadkit.training.network import Network
from gadkit.training.recipe import Recipe, Use
from gadkit.training.schema import Schema

# Lets a recipe be checked before any graph is seen.
_ANY_SCHEMA = Schema(num_features=1, relations=["first", "second"])
_SELECTION_SETTINGS = ("patience", "select_by", "validate_every")


class RecipeDetector(Detector):
    """A subclass gives `Settings`, derived from `TrainingSettings`, and `recipe`.

    Users may also name a slot as a setting: `filter="chebyshev"`, `filter={"name": "chebyshev", "order": 3}`, or
    `filter.order=3`. Every recipe also takes `sampler`, `neighbours` and `extra_losses`.
    """

    Settings: ClassVar[Any] = TrainingSettings
    brief: ClassVar[Mapping[str, Any]] = {"epochs": 3}
    network_: Network

    def recipe(self, schema: Schema) -> Recipe:
        raise NotImplementedError

    def configure(self, settings: dict[str, Any]) -> None:
        own = {field.name for field in fields(self.Settings)}
        super().configure({name: value for name, value in settings.items() if name in own})
        slots = {*self.recipe(_ANY_SCHEMA).slots, "sampler", "neighbours", "extra_losses"}
        self.choices: dict[str, Any] = {}
        # Sorted, so that a slot's part comes before its dotted settings.
        for name in sorted(settings.keys() - own):
            slot, _, key = name.partition(".")
            if slot not in slots:
                raise unknown_name(f"setting of {self.name}:", name, own | slots)
            chosen = self.choices.get(slot, {})
            chosen = chosen if isinstance(chosen, dict) else {"name": chosen}
            self.choices[slot] = chosen | {key: settings[name]} if key else settings[name]
        self._supervised = self.unbuilt_network(_ANY_SCHEMA).supervised
        for name in () if self._supervised else _SELECTION_SETTINGS:
            usual = [getattr(self.Settings, name), *(preset.get(name) for preset in self.presets.values())]
            if getattr(self.settings, name) not in usual:
                raise InputError(f"{name} would have no effect: without labels, {self.name} keeps its last epoch.")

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

    def learn(self, graph: Graph, validation: Validation | None, rounds: int | None) -> int:
        self._adopt(self.unbuilt_network(self.schema_))
        with torch.no_grad():
            prepared = self.network_.prepare(graph, self.schema_, self.seed, for_training=True)
        return train(self.network_, prepared, validation, self.settings, rounds or self.settings.epochs, self.progress)

    def raw_scores(self, graph: Graph, nodes: Tensor) -> Tensor:
        return self.network_.scores(self.network_.prepare(graph, self.schema_, self.seed), nodes)

    def outputs(self, graph: Graph) -> State:
        """Every named value of a scoring pass, such as the last embedding `h`."""
        graph = self.prepare(graph)
        with self._seeded(), torch.no_grad():
            return self.network_.outputs(self.network_.prepare(graph, self.schema_, self.seed))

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
