"""GCCAD's recipe: per layer an edge gate, a gated sum and a new context; then a projection."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gadkit.hooks import Count, NonNegative, Positive, Probability
from gadkit.training import Presets, Recipe, RecipeDetector, Schema, TrainingSettings, Use
from gadkit_gccad.context import Similarity
from gadkit_gccad.filters import Aggregation, Difference, ScoringMask
from gadkit_gccad.losses import LinkForm

_PAPER = {
    "scaling": "raw",
    "epochs": 2000,
    "validate_every": 1,
    "learning_rate": 5e-4,
    "hidden": None,
    "gate_hidden": None,
    "dropout": 0.5,
    "aggregation": "gin",
    "context": "dot",
    "scoring_mask": "threshold",
    "use_degrees": False,
}
_WARM_UP, _LOWEST_RATE = 0.1, 0.2


class GCCAD(RecipeDetector):
    """Contrasts each node with the whole graph's context, after cutting the edges that seem to join unlike nodes."""

    @dataclass(frozen=True)
    class Settings(TrainingSettings):
        epochs: Count = 120
        validate_every: Count = 2
        # Validation can dip for dozens of epochs while the rate is high, so the schedule runs to its end.
        patience: Count | None = None
        # The peak of the schedule.
        learning_rate: Positive = 0.01
        layers: Count = 2
        # None keeps the width of the features, without an encoder.
        hidden: Count | None = 32
        # None is as wide as the embeddings.
        gate_hidden: Count | None = 16
        dropout: Probability = 0.1
        aggregation: Aggregation = "beside"
        use_degrees: bool = True
        difference: Difference = "absolute"
        context: Similarity = "cosine"
        scoring_mask: ScoringMask = "expected"
        temperature: Positive = 0.1
        # The contrast applies to the last layer, the cross-entropy to each.
        link_loss: LinkForm = "contrast"
        link_weight: NonNegative = 0.1
        # Train on corrupted copies of the graph instead of labels.
        self_supervised: bool = False

    presets: ClassVar[Presets] = {"paper": _PAPER}

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        edges = {"merge": Use("sampler", "merge")} if settings.aggregation == "gin" else {}
        slots = {
            "scale": Use("encoder", "scale", method=settings.scaling),
            **edges,
            "edges": Use("sampler", "explicit"),
        }
        if settings.self_supervised:
            slots["corrupt"] = Use("encoder", "transplant")
        if settings.use_degrees:
            slots["degrees"] = Use("filter", "append-degrees")
        if settings.hidden:
            slots["encoder"] = Use("encoder", "mlp", width=settings.hidden)
        slots["first_context"] = Use("encoder", "mean-context")
        order = list(slots)

        gate = {"difference": settings.difference, "scoring_mask": settings.scoring_mask, "dropout": settings.dropout}
        contrast = {"temperature": settings.temperature, "planted": settings.self_supervised}
        slots |= {
            "gate": Use("filter", "edge-gate", width=settings.gate_hidden, **gate),
            "link": Use("loss", "link", form=settings.link_loss, **contrast),
            "filter": Use("filter", "gated-sum", aggregation=settings.aggregation),
            "next_context": Use("encoder", "attended-context", similarity=settings.context),
            "head": Use("encoder", "context-projection"),
            "loss": Use("loss", "context-contrast", **contrast),
        }
        for number in range(1, settings.layers + 1):
            slots[f"update_{number}"] = Use("encoder", "node-update", dropout=settings.dropout)
            link = ["link"] if settings.link_loss == "cross-entropy" or number == settings.layers else []
            order += ["gate", *link, "filter", f"update_{number}", "next_context"]
        return Recipe(slots, [*order, "head"], {"link": settings.link_weight}, self._rate)

    def _rate(self, epoch: int) -> float:
        return float(np.interp(epoch / self.settings.epochs, [0, _WARM_UP, 1], [_LOWEST_RATE, 1, _LOWEST_RATE]))
