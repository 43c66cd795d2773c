"""CARE-GNN's recipe: balanced batches, the most similar neighbours, and a weighted sum over relations."""

from dataclasses import dataclass
from typing import ClassVar

from gadkit.hooks import Share
from gadkit.training import Presets, Recipe, RecipeDetector, Schema, Use
from gadkit_care_gnn.layers import SelectionSettings, selection_recipe
from gadkit_care_gnn.top_p import Distance

_PAPER = {
    "scaling": "row-sum",
    "embed": False,
    "use_degrees": False,
    "dense_layers": 1,
    "fraction": 0.5,
    "validate_every": 1,
    "epochs": 31,
    "patience": None,
    "learning_rate": 0.01,
    "weight_decay": 1e-3,
    "batch_size": 1024,
}


class CAREGNN(RecipeDetector):
    """Camouflage-resistant network: each node averages only the neighbours that a label scorer finds most like it."""

    @dataclass(frozen=True)
    class Settings(SelectionSettings):
        fraction: Share = 0.9
        step: Share = 0.02
        stopping: bool = True
        distance: Distance = "logit"

    presets: ClassVar[Presets] = {"paper": _PAPER, "paper-amazon": _PAPER | {"batch_size": 256}}

    def idle_settings(self) -> dict[str, str]:
        moves = self.settings.step or "neighbours" in self.choices
        return super().idle_settings() | ({} if moves else {"stopping": "step is 0, so the fractions never move"})

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        choice = {name: getattr(settings, name) for name in ("fraction", "step", "stopping", "distance")}
        return selection_recipe(
            settings,
            sampler=Use("sampler", "balanced", batch_size=settings.batch_size),
            neighbours=Use("sampler", "top-p", **choice),
            combine=Use("encoder", "relation-sum"),
        )
