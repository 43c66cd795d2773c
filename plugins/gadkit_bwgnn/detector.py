"""BWGNN's recipe: an MLP, the wavelet bank, and an MLP."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from gadkit.hooks import Count, Probability
from gadkit.parts import Order
from gadkit.training import Presets, Recipe, RecipeDetector, Schema, TrainingSettings, Use

_PAPER = {"form": "chained", "scaling": "raw", "epochs": 100, "patience": None, "dropout": 0.0}


class BWGNN(RecipeDetector):
    """Beta wavelet graph neural network: band-pass filters catch the high frequencies that anomalies cause."""

    @dataclass(frozen=True)
    class Settings(TrainingSettings):
        epochs: Count = 200
        patience: Count | None = 50
        hidden: Count = 64
        order: Order = 2
        dropout: Probability = 0.0
        # How several relations are joined. With one relation, all three are the homo form.
        form: Literal["parallel_max", "chained", "homo"] = "parallel_max"
        # None adds them in the homo form only. The authors do so on YelpChi and Amazon.
        self_loops: bool | None = None

    presets: ClassVar[Presets] = {"paper": _PAPER, "paper-amazon": _PAPER}

    def idle_settings(self) -> dict[str, str]:
        moves_nothing = self.settings.order == 0 and "filter" not in self.choices
        return super().idle_settings() | ({"self_loops": "a filter of order 0 reads no edge"} if moves_nothing else {})

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        form = settings.form if len(schema.relations) > 1 else "homo"
        self_loops = form == "homo" if settings.self_loops is None else settings.self_loops
        activation = "relu" if form == "homo" else "leaky-relu"
        dense = {"width": settings.hidden, "activation": activation, "dropout": settings.dropout}
        slots = {
            "scale": Use("encoder", "scale", method=settings.scaling),
            "encoder": Use("encoder", "mlp", layers=2, **dense),
            "filter": Use("filter", "beta-wavelets", order=settings.order, self_loops=self_loops),
            "mix": Use("encoder", "mlp", per_relation=form == "parallel_max", **dense),
            "head": Use("encoder", "classifier"),
            "loss": Use("loss", "weighted-cross-entropy"),
        }
        if form == "homo":
            slots["merge"] = Use("sampler", "merge")
            return Recipe(slots, ["scale", "merge", "encoder", "filter", "mix", "head"])
        if form == "parallel_max":
            slots["pool"] = Use("encoder", "pool", reduction="max")
            return Recipe(slots, ["scale", "encoder", "filter", "mix", "pool", "head"])

        slots["mix"] = Use("encoder", "mlp", **dense | {"activation": "none"})
        slots["activation"] = Use("encoder", "activation", activation=activation)
        chain = []
        for number, name in enumerate(schema.relations, 1):
            slots[f"relation_{number}"] = Use("sampler", "one-relation", relation=name)
            slots[f"sum_{number}"] = Use("encoder", "running-sum", last=number == len(schema.relations))
            chain += [f"relation_{number}", "filter", "mix", f"sum_{number}"]
        return Recipe(slots, ["scale", "encoder", *chain, "activation", "head"])
