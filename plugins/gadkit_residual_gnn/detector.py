"""The recipe."""

from dataclasses import dataclass

from gadkit.hooks import Count, Natural, Positive, Probability
from gadkit.training import Metric, Recipe, RecipeDetector, Schema, TrainingSettings, Use


class ResidualGNN(RecipeDetector):
    """Residual blocks of neighbour means and Laplacians, on rank-scaled and binned features."""

    @dataclass(frozen=True)
    class Settings(TrainingSettings):
        epochs: Count = 300
        learning_rate: Positive = 0.015
        patience: Count | None = 40
        select_by: Metric = "auprc"
        validate_every: Count = 4
        hidden: Count = 32
        layers: Count = 3
        bins: Natural = 8
        dropout: Probability = 0.15

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        blocks = ["filter", *(f"filter_{number}" for number in range(2, settings.layers + 1))]
        slots = {
            "scale": Use("encoder", "scale", method=settings.scaling),
            "degrees": Use("filter", "append-degrees"),
            "ranks": Use("encoder", "ranks", bins=settings.bins),
            "encoder": Use("encoder", "mlp", width=settings.hidden, dropout=settings.dropout),
            **dict.fromkeys(blocks, Use("filter", "residual-block", dropout=settings.dropout)),
            "head": Use("encoder", "classifier"),
            "loss": Use("loss", "cross-entropy"),
        }
        return Recipe(slots, list(slots))
