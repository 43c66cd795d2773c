"""The recipe of any network whose layers choose similar neighbours and average them."""

from dataclasses import dataclass
from typing import Literal

from gadkit.hooks import Count, NonNegative, Positive, Probability
from gadkit.training import Recipe, TrainingSettings, Use


@dataclass(frozen=True)
class SelectionSettings(TrainingSettings):
    epochs: Count = 100
    patience: Count | None = 30
    validate_every: Count = 2
    learning_rate: Positive = 0.005
    weight_decay: NonNegative = 1e-4
    hidden: Count = 64
    layers: Count = 1
    batch_size: Count | None = 256
    scorer_weight: NonNegative = 2.0
    # Whether a dense layer comes before the first choice.
    embed: bool = True
    use_degrees: bool = True
    # How many dense layers follow each aggregation.
    dense_layers: Count = 2
    dropout: Probability = 0.0
    probability: Literal["softmax", "sigmoid"] = "softmax"


def selection_recipe(settings: SelectionSettings, sampler: Use, neighbours: Use, combine: Use) -> Recipe:
    """Each layer has the slots `neighbours`, `scorer`, `combine` and `dense`; from the second on, as `dense_2`."""
    dense = {"width": settings.hidden, "dropout": settings.dropout}
    plain = {"bias": settings.embed, "initialisation": "xavier"}
    slots = {"scale": Use("encoder", "scale", method=settings.scaling)}
    if settings.use_degrees:
        slots["degrees"] = Use("filter", "append-degrees")
    slots["edges"] = Use("sampler", "explicit")
    if settings.embed:
        slots["encoder"] = Use("encoder", "mlp", **dense)
    order, weights = list(slots), {}
    layer = {
        "neighbours": neighbours,
        "scorer": Use("loss", "scorer"),
        "combine": combine,
        "dense": Use("encoder", "mlp", layers=settings.dense_layers, **dense, **plain),
    }
    for suffix in ["", *(f"_{number}" for number in range(2, settings.layers + 1))]:
        slots |= {slot + suffix: use for slot, use in layer.items()}
        order += [f"neighbours{suffix}", f"scorer{suffix}", "centre", "filter", f"combine{suffix}", f"dense{suffix}"]
        weights[f"scorer{suffix}"] = settings.scorer_weight
    slots |= {
        "sampler": sampler,
        "centre": Use("encoder", "centre"),
        "filter": Use("filter", "mean", self_loops=True),
        "head": Use("encoder", "classifier", **plain),
        "loss": Use("loss", "cross-entropy", probability=settings.probability),
    }
    return Recipe(slots, [*order, "head"], weights)
