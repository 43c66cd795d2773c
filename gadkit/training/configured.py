"""A detector's settings, as scikit-learn's tools expect them."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, ClassVar, Self

import torch

from gadkit.errors import InputError, unknown_name
from gadkit.hooks import Between
from gadkit.hooks.settings import checked, resolve
from gadkit.ops.backend import usable_device
from gadkit.torch_state import default_modes

Presets = Mapping[str, Mapping[str, Any]]
Seed = Annotated[int, Between(0, 2**31 - 1, "from 0 to 2147483647")]


@dataclass(frozen=True)
class NoSettings:
    pass


class Configured:
    Settings: ClassVar[Any] = NoSettings
    presets: ClassVar[Presets] = {}

    @default_modes()
    def __init__(
        self,
        name: str,
        *,
        seed: int = 0,
        device: torch.device | str = "cpu",
        preset: str | None = None,
        progress: bool = True,
        **settings: Any,
    ) -> None:
        if preset is not None and preset not in self.presets:
            raise unknown_name(f"preset of {name}:", preset, self.presets)
        self.name, self.preset, self.progress = name, preset, progress
        self.seed: int = checked(seed, Seed, "The seed")
        self.device = usable_device(device)
        self._given = settings
        self.configure({**(self.presets[preset] if preset else {}), **settings})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As in scikit-learn, so that `clone`, parameter grids and Optuna work."""
        return self.all_settings() | self._arguments()

    def set_params(self, **settings: Any) -> Self:
        """Change settings, and forget what was learned."""
        changed = self.copy(**settings)
        vars(self).clear()
        vars(self).update(vars(changed))
        return self

    def copy(self, **settings: Any) -> Self:
        """An unfitted detector with these settings changed."""
        return type(self)(self.name, **self._arguments() | settings)

    def __sklearn_clone__(self) -> Self:
        return self.copy()

    def _arguments(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "device": self.device,
            "preset": self.preset,
            "progress": self.progress,
            **self._given,
        }

    def configure(self, settings: dict[str, Any]) -> None:
        declared = vars(self.Settings)
        own = {name for name in declared if not name.startswith("_") and not callable(getattr(self.Settings, name))}
        if "__dataclass_fields__" not in declared or own - inspect.get_annotations(self.Settings).keys():
            raise InputError(f"The Settings of {self.name} need @dataclass(frozen=True), and a type for each setting.")
        self.settings = self.Settings(**resolve(self.Settings, settings, self.name))

    def all_settings(self) -> dict[str, Any]:
        """Every setting, defaults included, as `gadkit.detector` takes them."""
        return asdict(self.settings)

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.all_settings().items())
        return f"gadkit.detector({self.name!r}, seed={self.seed}{settings})"
