"""The format of model files and checkpoints: safetensors, with JSON in its metadata. Nothing in it is ever run.

The JSON opens with the SHA-256 of all other bytes, at a fixed place, so damage is found before anything is parsed.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from gadkit import __version__
from gadkit.errors import InputError

FORMAT_VERSION = 2

# A file starts with the length of its header in eight bytes, and then one of these. They differ in too many bits for
# damage to turn one into the other.
_HEADER = 8
_BEFORE_DIGEST = rb'{"__metadata__":{"gadkit":"{\"sha256\": \"'
_FORMAT_1 = rb'{"__metadata__":{"gadkit":"{\"format_version\": '
_DIGEST = slice(_HEADER + len(_BEFORE_DIGEST), _HEADER + len(_BEFORE_DIGEST) + 64)


def encode(description: dict[str, Any], tensors: dict[str, Tensor]) -> bytearray:
    opening = {"sha256": "0" * 64, "format_version": FORMAT_VERSION, "gadkit_version": __version__}
    try:
        text = json.dumps(opening | description)
    except TypeError as error:
        raise InputError(
            f"A model's settings must be numbers, text, lists or mappings to be saved: {error}."
        ) from error
    # Copies, since safetensors refuses tensors that share memory.
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    content = bytearray(save(copies, {"gadkit": text}))
    content[_DIGEST] = _digest(content)
    return content


def decode(content: bytes) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The reverse of `encode`, also for format 1, which has no digest. Raises ValueError if the content is damaged."""
    has_digest = not content.startswith(_FORMAT_1, _HEADER)
    if has_digest and content[_DIGEST] != _digest(content):
        raise ValueError("it does not match its digest")
    try:
        tensors = {name: tensor.clone() for name, tensor in load(content).items()}
        header = json.loads(content[_HEADER : _HEADER + int.from_bytes(content[:_HEADER], "little")])
        description = json.loads(header["__metadata__"]["gadkit"])
        if not has_digest and 1 < description["format_version"] <= FORMAT_VERSION:
            raise ValueError("its digest is missing")
    except (SafetensorError, KeyError, TypeError) as error:
        raise ValueError(repr(error)) from error
    return description, tensors


def read_model(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not Path(path).is_file():
        raise InputError(f"There is no model file at {path}. `gadkit fit` writes one called model.gadkit.")
    try:
        with Path(path).open("rb") as file:
            # Some other file may be large, and is not read to its end.
            if not (start := file.read(_DIGEST.stop)).startswith((_BEFORE_DIGEST, _FORMAT_1), _HEADER):
                raise ValueError("it does not start like one")
            description, tensors = decode(start + file.read())
    except ValueError as error:
        raise InputError(f"{path} is truncated, damaged or not a gadkit model file ({error}).") from error
    if (version := description["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} has model format {version}, and this gadkit reads up to {FORMAT_VERSION}. Upgrade it."
        )
    return description, tensors


def _digest(content: bytes | bytearray) -> bytes:
    digest = hashlib.sha256(content[: _DIGEST.start])
    digest.update(memoryview(content)[_DIGEST.stop :])
    return digest.hexdigest().encode()


def tensors_under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those whose names start with `prefix`, without it: the share of one component of a model."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
