"""PC-GNN's recipe: pick targets, choose their neighbours, and concatenate the relations."""

from dataclasses import dataclass
from typing import ClassVar

from gadkit_care_gnn import SelectionSettings, selection_recipe

from gadkit.hooks import NonNegative
from gadkit.training import Presets, Recipe, RecipeDetector, Schema, Use
from gadkit_pc_gnn.pick import Importance

_PAPER = {
    "scaling": "row-sum",
    "embed": False,
    "use_degrees": False,
    "dense_layers": 1,
    "importance": "degree",
    "epochs": 51,
    "patience": None,
    "validate_every": 5,
    "learning_rate": 0.01,
    "weight_decay": 1e-3,
    "batch_size": 1024,
}
_PAPER_AMAZON = _PAPER | {"learning_rate": 0.005, "weight_decay": 5e-4, "batch_size": 256}


class PCGNN(RecipeDetector):
    """Pick and choose: balances the classes among the targets, and within the neighbourhoods of anomalies."""

    @dataclass(frozen=True)
    class Settings(SelectionSettings):
        importance: Importance = "column-norm"
        oversampling: NonNegative = 0.5

    presets: ClassVar[Presets] = {"paper": _PAPER, "paper-amazon": _PAPER_AMAZON}

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        return selection_recipe(
            settings,
            sampler=Use("sampler", "pick", batch_size=settings.batch_size, importance=settings.importance),
            neighbours=Use("sampler", "choose", oversampling=settings.oversampling),
            combine=Use("encoder", "relation-concat", width=settings.hidden),
        )
