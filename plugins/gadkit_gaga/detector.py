"""GAGA's recipe: tokens grouped by label, their encodings, and a Transformer."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from gadkit.hooks import Count, NonNegative, Positive, Probability
from gadkit.training import Presets, Recipe, RecipeDetector, Schema, TrainingSettings, Use

_PAPER = {
    "scaling": "row-sum",
    "cap": None,
    "relations_at_once": None,
    "use_degrees": False,
    "hidden": 32,
    "feed_forward": 128,
    "layers": 3,
    "dropout": 0.1,
    "batch_size": 512,
    "epochs": 500,
    "patience": 100,
    "learning_rate": 1e-3,
    "weight_decay": 1e-4,
}
_PAPER_AMAZON = _PAPER | {"hidden": 16, "feed_forward": 64, "layers": 2, "dropout": 0.0, "batch_size": 256}


class GAGA(RecipeDetector):
    """Group aggregation: a Transformer reads the means of a node's normal, anomalous and unlabelled neighbours."""

    @dataclass(frozen=True)
    class Settings(TrainingSettings):
        epochs: Count = 100
        patience: Count | None = 15
        learning_rate: Positive = 0.003
        weight_decay: NonNegative = 1e-4
        hops: Count = 2
        # The most neighbours that a node sees per relation.
        cap: Count | None = 64
        use_degrees: bool = True
        hidden: Count = 32
        feed_forward: Count = 64
        layers: Count = 2
        heads: Count = 4
        # The most relations whose tokens attend to each other.
        relations_at_once: Count | None = 8
        dropout: Probability = 0.1
        batch_size: Count | None = 256
        probability: Literal["softmax", "sigmoid"] = "softmax"

    presets: ClassVar[Presets] = {"paper": _PAPER, "paper-amazon": _PAPER_AMAZON}

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        stages = {"scale": Use("encoder", "scale", method=settings.scaling)}
        if settings.use_degrees:
            stages["degrees"] = Use("filter", "append-degrees")
        if settings.cap is not None:
            stages["cap"] = Use("sampler", "cap", limit=settings.cap)
        shape = {
            name: getattr(settings, name)
            for name in ("layers", "heads", "feed_forward", "dropout", "relations_at_once")
        }
        stages |= {
            "filter": Use("filter", "group-tokens", hops=settings.hops),
            "encodings": Use("encoder", "token-encodings", width=settings.hidden, dropout=settings.dropout),
            "encoder": Use("encoder", "transformer", **shape),
            "head": Use("encoder", "classifier", initialisation="xavier"),
        }
        others = {
            "sampler": Use("sampler", "shuffled", batch_size=settings.batch_size),
            "loss": Use("loss", "cross-entropy", probability=settings.probability),
        }
        return Recipe(stages | others, list(stages))
