"""A detector's settings, as scikit-learn's tools expect them."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, ClassVar, NoReturn, Self

import torch

from gadkit.errors import InputError, unknown_name
from gadkit.hooks import Between
from gadkit.hooks.settings import checked, resolve
from gadkit.ops.backend import usable_device
from gadkit.torch_state import default_modes

Presets = Mapping[str, Mapping[str, Any]]
Seed = Annotated[int, Between(0, 2**31 - 1, "from 0 to 2147483647")]
# What other libraries' detectors take, and how it is done here.
_FOREIGN_SETTINGS = {
    "random_state": "Give seed= instead, or --seed.",
    "contamination": "To flag a share of the nodes, give their number: fit(graph, top=K), or --top K.",
    "n_jobs": "torch.set_num_threads chooses the number of threads.",
    "gpu": 'Give device="cuda" instead, or --device cuda.',
    "verbose": "progress=False hides the progress bars.",
}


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
        for foreign in (settings.keys() & _FOREIGN_SETTINGS) - getattr(
            self.Settings, "__dataclass_fields__", {}
        ).keys():
            raise InputError(f"{name} has no setting {foreign}. {_FOREIGN_SETTINGS[foreign]}")
        self.name, self.preset, self.progress = name, preset, progress
        self.seed: int = checked(seed, Seed, "The seed")
        self.device = usable_device(device)
        self._given = settings
        self.configure({**(self.presets[preset] if preset else {}), **settings})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Every setting, with `seed`, `device`, `preset` and `progress`. As in scikit-learn."""
        return self.all_settings() | self._common_arguments() | self._given

    def set_params(self, **settings: Any) -> Self:
        """Change settings as `copy` does, and forget what was learned. Returns the detector itself."""
        changed = self.copy(**settings)
        changed.refuse_idle_settings()
        vars(self).clear()
        vars(self).update(vars(changed))
        return self

    def copy(self, **settings: Any) -> Self:
        """An unfitted detector with these settings changed. A new `preset` decides all that were not chosen by hand."""
        given = self._chosen() if settings.get("preset", self.preset) != self.preset else self._given
        return type(self)(self.name, **self._common_arguments() | given | settings)

    def __sklearn_clone__(self) -> Self:
        return self.copy()

    def __sklearn_tags__(self) -> NoReturn:
        raise InputError(
            "GridSearchCV and cross-validation split the rows of a table, which would cut a graph's edges. Loop over "
            "sklearn's ParameterGrid instead: clone(model).set_params(**point).fit(graph).evaluate(graph)['val']."
        )

    def _common_arguments(self) -> dict[str, Any]:
        return {"seed": self.seed, "device": self.device, "preset": self.preset, "progress": self.progress}

    def _chosen(self) -> dict[str, Any]:
        """A model file and `get_params` list all settings, of which only those that differ were chosen by hand."""
        current = self.all_settings()
        if not current.keys() <= self._given.keys():
            return self._given
        usual = type(self)(self.name, preset=self.preset if self.preset in self.presets else None).all_settings()
        return {name: value for name, value in self._given.items() if name not in usual or usual[name] != current[name]}

    def configure(self, settings: dict[str, Any]) -> None:
        declared = vars(self.Settings)
        own = {name for name in declared if not name.startswith("_") and not callable(getattr(self.Settings, name))}
        if "__dataclass_fields__" not in declared or own - inspect.get_annotations(self.Settings).keys():
            raise InputError(f"The Settings of {self.name} need @dataclass(frozen=True), and a type for each setting.")
        self.settings = self.Settings(**resolve(self.Settings, settings, self.name))

    def idle_settings(self) -> dict[str, str]:
        """The settings that can have no effect beside the others, each with the reason."""
        return {}

    def refuse_idle_settings(self) -> None:
        """Unless they are at a default or a preset's value. Loading does not ask, so that every model file opens."""
        for name, reason in self.idle_settings().items():
            usual = [preset.get(name, getattr(self.Settings, name, None)) for preset in ({}, *self.presets.values())]
            if not hasattr(self.settings, name) or getattr(self.settings, name) not in usual:
                raise InputError(f"{name} would have no effect: {reason}.")

    def all_settings(self) -> dict[str, Any]:
        """Every setting, defaults included, as `gadkit.detector` takes them."""
        return asdict(self.settings)

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.all_settings().items())
        return f"gadkit.detector({self.name!r}, seed={self.seed}{settings})"
