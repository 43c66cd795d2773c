"""The model file: safetensors, with a JSON description in its metadata. Nothing in it is ever run."""

import json
import os
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gadkit import __version__
from gadkit.errors import InputError
from gadkit.files import atomic_path

FORMAT_VERSION = 1


def write_model(path: str | os.PathLike[str], description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    try:
        text = json.dumps({"format_version": FORMAT_VERSION, "gadkit_version": __version__, **description})
    except TypeError as error:
        raise InputError(
            f"A model's settings must be numbers, text, lists or mappings to be saved: {error}."
        ) from error
    # Copies, since safetensors refuses tensors that share memory.
    content = save(
        {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}, {"gadkit": text}
    )
    with atomic_path(path) as draft:
        draft.write_bytes(content)


def read_model(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not Path(path).is_file():
        raise InputError(f"There is no model file at {path}. `gadkit fit` writes one called model.gadkit.")
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})["gadkit"])
            # Copies, so that the model does not depend on the file staying as it is.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        version = int(description["format_version"])
    except (SafetensorError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is truncated, damaged or not a gadkit model file ({error}).") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {version}, and this gadkit reads up to {FORMAT_VERSION}. Upgrade it."
        )
    return description, tensors


def tensors_under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those whose names start with `prefix`, without it: the share of one component of a model."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
