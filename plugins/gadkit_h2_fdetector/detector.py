"""H2-FDetector's recipe: per layer an edge classifier, signed attention and a fusion of the relations."""

from dataclasses import dataclass
from typing import ClassVar

from gadkit.hooks import Count, Natural, NonNegative, Positive, Probability
from gadkit.training import Presets, Recipe, RecipeDetector, Schema, TrainingSettings, Use

_PAPER = {
    "scaling": "row-sum",
    "epochs": 1000,
    "learning_rate": 0.1,
    "weight_decay": 5e-5,
    "dropout": 0.1,
    "encoder_layers": 0,
    "keep_own": False,
    "use_degrees": False,
}


class H2FDetector(RecipeDetector):
    """Attention that adds the neighbours which seem to be of a node's own class, and subtracts the others."""

    @dataclass(frozen=True)
    class Settings(TrainingSettings):
        epochs: Count = 100
        patience: Count | None = 25
        learning_rate: Positive = 0.02
        layers: Count = 2
        heads: Count = 4
        # Per head.
        hidden: Count = 8
        dropout: Probability = 0.1
        edge_weight: NonNegative = 0.4
        prototype_weight: NonNegative = 1.4
        self_loops: bool = False
        # Dense layers before the first attention.
        encoder_layers: Natural = 1
        # Whether each fusion also sees the node's own values.
        keep_own: bool = True
        use_degrees: bool = True

    presets: ClassVar[Presets] = {
        "paper": _PAPER | {"edge_weight": 1.2, "prototype_weight": 2.0, "patience": 50},
        "paper-amazon": _PAPER | {"edge_weight": 0.4, "prototype_weight": 1.4, "patience": 200},
    }

    def idle_settings(self) -> dict[str, str]:
        deep = self.settings.layers > 1 or self.settings.encoder_layers
        return super().idle_settings() | ({} if deep else {"hidden": "one layer without an encoder has only logits"})

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        slots = {
            "scale": Use("encoder", "scale", method=settings.scaling),
            "edges": Use("sampler", "explicit", self_loops=settings.self_loops),
        }
        if settings.use_degrees:
            slots["degrees"] = Use("filter", "append-degrees")
        if settings.encoder_layers:
            width = settings.heads * settings.hidden
            slots["encoder"] = Use("encoder", "mlp", width=width, layers=settings.encoder_layers)
        weights: dict[str, float] = {}
        for number in range(1, settings.layers + 1):
            suffix = "" if number == 1 else f"_{number}"
            slots |= {slot + suffix: use for slot, use in self._layer(last=number == settings.layers).items()}
            weights |= {f"edge_loss{suffix}": settings.edge_weight, f"prototype{suffix}": settings.prototype_weight}
        main = {"sampler": Use("sampler", "balanced"), "loss": Use("loss", "cross-entropy")}
        return Recipe(slots | main, list(slots), weights)

    def _layer(self, last: bool) -> dict[str, Use]:
        settings = self.settings
        heads, width, dropout = settings.heads, 2 if last else settings.hidden, settings.dropout
        attention = {"heads": heads, "width": width, "sum_heads": last, "keep_own": settings.keep_own}
        fusion = Use("encoder", "classifier") if last else Use("encoder", "mlp", width=heads * width, activation="none")
        layer = {
            "signs": Use("filter", "edge-classifier", width=heads * width, dropout=dropout),
            "edge_loss": Use("loss", "edge-hinge"),
            "filter": Use("filter", "signed-attention", **attention),
            "drop": Use("encoder", "activation", activation="none", dropout=dropout),
            "fusion": fusion,
            "prototype": Use("loss", "prototype", on="logits" if last else "h"),
        }
        return layer if last else layer | {"activation": Use("encoder", "activation", dropout=dropout)}
