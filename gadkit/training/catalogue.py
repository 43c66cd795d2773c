"""Makes detectors by name, and loads them."""

import os
import tomllib
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gadkit.errors import GadkitError, InputError
from gadkit.features.schema import Schema
from gadkit.hooks import registry
from gadkit.torch_state import default_modes
from gadkit.training.base import Detector
from gadkit.training.decision import Calibration
from gadkit.training.model_file import read_model, tensors_under
from gadkit.training.node_set import NodeSet
from gadkit.training.randomness import seeded


@default_modes()
def detector(name: str | os.PathLike[str] = "auto", **settings: Any) -> Detector:
    """An unfitted detector, by its name or from a recipe file.

    Args:
        name: one that `gadkit plugins list` shows, or the path of a .toml recipe.
        settings: the detector's own, and `seed`, `device`, `preset` and `progress`, which all take.

    Returns:
        A `Detector`, ready for `fit`.
    """
    name = os.fspath(name)
    if name.endswith(".toml"):
        name, settings = _read_recipe_file(name, settings)
    model = registry().get("detector", name)(name, **settings)
    model.refuse_idle_settings()
    return model


def _read_recipe_file(path: str, overrides: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    try:
        settings = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the recipe file {path}: {error}") from error
    if not isinstance(settings.get("detector"), str):
        raise InputError(f'{path} must name the detector that it starts from, as in detector = "gcn".')
    for key in settings.keys() & {"name", "seed", "device"}:
        raise InputError(f"{path} sets {key}, which is no part of a recipe. Give it when you fit.")
    # TOML has no null.
    return settings.pop("detector"), {k: None if v == "none" else v for k, v in settings.items()} | overrides


@default_modes()
def load_detector(path: str | os.PathLike[str], device: torch.device | str = "cpu") -> Detector:
    """Open a model file of this or an earlier release. A damaged one raises `InputError`.

    Args:
        path: a file that `Detector.save` or `gadkit fit` wrote.
        device: where the model is to run, wherever it was trained.

    Returns:
        The fitted detector.
    """
    description, tensors = read_model(path)
    try:
        return _restored(description, tensors, device)
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from error
    except GadkitError:
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged, or was saved with another version of a plugin ({error!r}).") from error


def _restored(description: dict[str, Any], tensors: dict[str, Tensor], device: torch.device | str) -> Detector:
    name = description["detector"]
    model = registry().get("detector", name)(name, seed=description["seed"], device=device, **description["settings"])
    model.preset, model.format_version_ = description["preset"], description["format_version"]
    model.schema_ = Schema.from_json(description["schema"])
    model.calibration_ = description["calibration"] and Calibration(**description["calibration"])
    model.threshold_, model.rounds_ = description["threshold"], description["rounds"]
    model.weight_units_ = description["weight_units"]
    model.held_out_, model.trained_nodes_ = (NodeSet.from_tensors(name, tensors) for name in ("held_out", "trained"))
    with seeded(model.seed, model.device):
        model.restore(description["learned"], tensors_under("learned.", tensors))
    return model
