"""Detectors, recipes, the training loop, metrics and the model file."""

from gadkit.features.schema import Schema
from gadkit.torch_state import default_modes
from gadkit.training.base import Detector
from gadkit.training.catalogue import detector, load_detector
from gadkit.training.checkpoint import checkpoints
from gadkit.training.configured import Presets
from gadkit.training.loop import TrainingSettings
from gadkit.training.method import Method
from gadkit.training.metrics import Metric, Validation
from gadkit.training.model_file import tensors_under
from gadkit.training.nodes import exact_subgraphs
from gadkit.training.recipe import Recipe, Use
from gadkit.training.recipe_detector import RecipeDetector

__all__ = [
    "Detector",
    "Method",
    "Metric",
    "Presets",
    "Recipe",
    "RecipeDetector",
    "Schema",
    "TrainingSettings",
    "Use",
    "Validation",
    "checkpoints",
    "default_modes",
    "detector",
    "exact_subgraphs",
    "load_detector",
    "tensors_under",
]
