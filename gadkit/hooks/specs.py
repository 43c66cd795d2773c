"""The hooks. Each returns classes by name; the keyword arguments of a part's constructor are its settings."""

import pluggy

hookspec = pluggy.HookspecMarker("gadkit")
hookimpl = pluggy.HookimplMarker("gadkit")

HOOKS = {
    "sampler": "gadkit_samplers",
    "encoder": "gadkit_encoders",
    "filter": "gadkit_filters",
    "loss": "gadkit_losses",
    "detector": "gadkit_detectors",
}


@hookspec
def gadkit_samplers() -> dict[str, type] | None:
    """Subclasses of `Sampler`, which choose the target nodes of a step or the neighbours that they see."""


@hookspec
def gadkit_encoders() -> dict[str, type] | None:
    """Subclasses of `Encoder`, which map each node's values to new ones."""


@hookspec
def gadkit_filters() -> dict[str, type] | None:
    """Subclasses of `Filter`, which move values along edges."""


@hookspec
def gadkit_losses() -> dict[str, type] | None:
    """Subclasses of `Loss`, which turn outputs into an objective and an anomaly score."""


@hookspec
def gadkit_detectors() -> dict[str, type] | None:
    """Subclasses of `gadkit.training.Detector`, most often of `RecipeDetector`."""
