"""The two baselines of every comparison, made of the core's parts alone."""

from dataclasses import dataclass

from gadkit import hookimpl
from gadkit.hooks import Count, Probability
from gadkit.training import Recipe, RecipeDetector, Schema, TrainingSettings, Use


@dataclass(frozen=True)
class BaselineSettings(TrainingSettings):
    epochs: Count = 200
    patience: Count | None = 50
    hidden: Count = 32
    layers: Count = 2
    dropout: Probability = 0.0


class MLPBaseline(RecipeDetector):
    """A multilayer perceptron on each node's own features: what can be had without the graph."""

    Settings = BaselineSettings

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        slots = {
            "scale": Use("encoder", "scale", method=settings.scaling),
            "encoder": Use("encoder", "mlp", width=settings.hidden, layers=settings.layers, dropout=settings.dropout),
            "head": Use("encoder", "classifier"),
            "loss": Use("loss", "weighted-cross-entropy"),
        }
        return Recipe(slots, list(slots))


class GCNBaseline(RecipeDetector):
    """A graph convolutional network (Kipf and Welling, 2017) on the merged relations."""

    Settings = BaselineSettings

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        layers = ["encoder", *(f"encoder_{number}" for number in range(2, settings.layers + 1))]
        slots = {
            "scale": Use("encoder", "scale", method=settings.scaling),
            "merge": Use("sampler", "merge"),
            "filter": Use("filter", "gcn", self_loops=True),
            **dict.fromkeys(layers, Use("encoder", "mlp", width=settings.hidden, dropout=settings.dropout)),
            "head": Use("encoder", "classifier"),
            "loss": Use("loss", "weighted-cross-entropy"),
        }
        return Recipe(slots, ["scale", "merge", *(slot for layer in layers for slot in ("filter", layer)), "head"])


@hookimpl
def gadkit_detectors() -> dict[str, type]:
    return {"mlp": MLPBaseline, "gcn": GCNBaseline}
