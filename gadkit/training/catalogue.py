"""Makes detectors by name and from model files."""

import os
from typing import Any

import torch

from gadkit.errors import GadkitError, InputError
from gadkit.hooks import registry
from gadkit.training.base import Detector
from gadkit.training.model_file import read_model


def detector(name: str = "bwgnn", **settings: Any) -> Detector:
    """An unfitted detector. Besides its own settings it takes `seed`, `device`, `preset` and `progress`."""
    return registry().get("detector", name)(name, **settings)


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
