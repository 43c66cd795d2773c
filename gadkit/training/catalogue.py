"""Makes detectors by name and from model files."""

import os
import tomllib
from pathlib import Path
from typing import Any

import torch

from gadkit.errors import GadkitError, InputError
from gadkit.hooks import registry
from gadkit.torch_state import default_modes
from gadkit.training.base import Detector
from gadkit.training.model_file import read_model


@default_modes()
def detector(name: str | os.PathLike[str] = "auto", **settings: Any) -> Detector:
    """An unfitted detector, by its name or from a .toml recipe file.

    Besides its own settings, every detector takes `seed`, `device`, `preset` and `progress`.
    """
    name = os.fspath(name)
    if name.endswith(".toml"):
        name, settings = _read_recipe_file(name, settings)
    return registry().get("detector", name)(name, **settings)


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
    description, tensors = read_model(path)
    try:
        unfitted = detector(description["detector"], seed=description["seed"], device=device, **description["settings"])
        return unfitted.load_fitted(description, tensors)
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from error
    except GadkitError:
        raise
    except (KeyError, TypeError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or was saved with another version of a plugin ({error!r}).") from error
