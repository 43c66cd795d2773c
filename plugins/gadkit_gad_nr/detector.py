"""GAD-NR's recipe: a projection, one graph layer, and three decoders."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import Tensor

from gadkit import Graph
from gadkit.hooks import Count, NonNegative, Probability
from gadkit.parts import Scaling
from gadkit.training import Presets, Recipe, RecipeDetector, Schema, TrainingSettings, Use
from gadkit_gad_nr.decoders import DegreeScale
from gadkit_gad_nr.loss import TERMS, ScoreUnit
from gadkit_gad_nr.neighbours import Samples

_LOSS_SETTINGS = (*(f"{term}_weight" for term in TERMS), "schedule_every", "degree_factor", "score_unit")


class GADNR(RecipeDetector):
    """Neighbourhood reconstruction without labels: anomalies are the nodes whose embedding decodes badly."""

    @dataclass(frozen=True)
    class Settings(TrainingSettings):
        weight_decay: NonNegative = 3e-4
        scaling: Scaling = "if-needed"
        hidden: Count = 64
        layer: Literal["gcn", "sage"] = "gcn"
        frozen_projection: bool = True
        # On the embedding. Without it the degree decoder learns the anomalies' degrees by heart.
        dropout: Probability = 0.1
        samples: Samples = 10
        training_draws: Count = 1
        nodes_per_epoch: Count | None = 4096
        degree_scale: DegreeScale = "raw"
        feature_weight: NonNegative = 0.8
        degree_weight: NonNegative = 0.001
        neighbour_weight: NonNegative = 0.1
        schedule_every: Count | None = None
        degree_factor: NonNegative = 0.5
        score_unit: ScoreUnit = "mean"

    presets: ClassVar[Presets] = {
        "paper": {
            "epochs": 500,
            "hidden": 128,
            "frozen_projection": False,
            "dropout": 0.0,
            "training_draws": 3,
            "nodes_per_epoch": 16_384,
            "degree_weight": 0.5,
            "neighbour_weight": 0.001,
            "score_unit": "range",
        }
    }

    def idle_settings(self) -> dict[str, str]:
        idle, loss = super().idle_settings(), self.unbuilt_network(Schema(1, ["any"])).recipe.slots["loss"]
        if loss.name != "neighbourhood-reconstruction":
            return idle
        given = loss.settings
        if not given["neighbour_weight"]:
            idle["training_draws"] = "neighbour_weight is 0"
        every, scales_degree = given["schedule_every"], given["degree_weight"] and given["degree_factor"] != 1
        schedule = {}
        if every is None:
            schedule["degree_factor"] = "it acts every schedule_every epochs, so set that too"
        elif every >= self.settings.epochs:
            schedule["schedule_every"] = f"training ends after {self.settings.epochs} epochs"
        elif not (given["feature_weight"] or scales_degree):
            schedule["schedule_every"] = "it changes feature_weight and degree_weight, but here neither can change"
        elif not given["degree_weight"]:
            schedule["degree_factor"] = "degree_weight is 0"
        for name, reason in schedule.items():
            idle[name if given[name] == getattr(self.settings, name) else f"loss.{name}"] = reason
        return idle

    def recipe(self, schema: Schema) -> Recipe:
        settings = self.settings
        slots = {
            "scale": Use("encoder", "scale", method=settings.scaling),
            "merge": Use("sampler", "merge"),
            "encoder": Use("encoder", "projection", width=settings.hidden, frozen=settings.frozen_projection),
            "filter": Use("filter", settings.layer, self_loops=True),
            "mix": Use("encoder", "mlp", width=settings.hidden, activation="none", dropout=settings.dropout),
            "feature_decoder": Use("encoder", "feature-decoder"),
            "degree_decoder": Use("filter", "degree-decoder", scale=settings.degree_scale),
            "neighbour_decoder": Use(
                "filter", "neighbour-decoder", samples=settings.samples, training_draws=settings.training_draws
            ),
            "loss": Use(
                "loss", "neighbourhood-reconstruction", **{key: getattr(settings, key) for key in _LOSS_SETTINGS}
            ),
        }
        return Recipe({"sampler": Use("sampler", "subset", size=settings.nodes_per_epoch), **slots}, list(slots))

    def errors(self, graph: Graph) -> dict[str, Tensor]:
        """The `feature`, `degree` and `neighbour` reconstruction errors, each (N,) in node order and unweighted."""
        outputs = self.outputs(graph)
        return {term: outputs[f"{term}_error"].to(graph.device) for term in TERMS}
