"""A recipe says which parts a detector is made of, and in which order they run."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from gadkit.errors import InputError, unknown_name
from gadkit.hooks import NonNegative, registry
from gadkit.hooks.settings import checked, defaults_of, resolve


def fused_adam(parameters: list[Tensor], lr: float, weight_decay: float) -> Optimizer:
    """On a GPU the rate lies there too, so that a CUDA graph could follow a schedule."""
    on_gpu = parameters[0].is_cuda
    rate = parameters[0].new_full((), lr, dtype=torch.float32) if on_gpu else lr
    return torch.optim.Adam(parameters, rate, weight_decay=weight_decay, fused=True, capturable=on_gpu)


@dataclass(frozen=True, init=False)
class Use:
    """A registered part with its settings, such as `Use("filter", "chebyshev", order=3)`."""

    kind: str
    name: str
    settings: dict[str, Any]

    def __init__(self, kind: str, name: str, /, **settings: Any) -> None:
        vars(self).update(kind=kind, name=name, settings=settings)

    @property
    def factory(self) -> Any:
        return registry().get(self.kind, self.name)

    def resolved(self) -> "Use":
        return Use(self.kind, self.name, **resolve(self.factory, self.settings, f"the {self.kind} {self.name!r}"))


@dataclass(frozen=True)
class Recipe:
    """
    Attributes:
        slots: the parts by slot name. `sampler` chooses each step's targets, and `loss` gives the score.
            `batches`, if there is one, cuts the graph into mini-batches.
        order: the slots as they run. One that recurs shares its weights. Losses that are not listed run last.
        weights: the weight of each loss's slot; 1 where absent.
        schedule: the factor on the learning rate in an epoch, counted from 0.
        optimiser: makes a `torch.optim` optimiser from the parameters, `lr` and `weight_decay`.
    """

    slots: Mapping[str, Use]
    order: list[str]
    weights: Mapping[str, float] = field(default_factory=dict)
    schedule: Callable[[int], float] | None = None
    optimiser: Callable[..., Optimizer] = fused_adam

    def describe(self, slot: str) -> str:
        return f"The {self.slots[slot].kind} {self.slots[slot].name!r} in the slot {slot!r}"

    def with_choices(self, choices: Mapping[str, Any]) -> "Recipe":
        """With the user's parts. A choice is a part's name, or a mapping with any of `name`, `weight` and settings."""
        recipe = replace(self, slots={"sampler": Use("sampler", "all"), **self.slots})
        # `sampler` may name the part that `batches` then sets.
        for slot, choice in sorted(choices.items(), key=lambda item: item[0] == "batches"):
            if slot != "extra_losses":
                recipe = recipe._with_choice(slot, _as_mapping(slot, choice))
        extra = choices.get("extra_losses") or []
        for number, choice in enumerate(extra if isinstance(extra, list | tuple) else [extra], 1):
            recipe = recipe._with_part(f"extra_loss_{number}", "loss", _as_mapping("extra_losses", choice))
        return replace(recipe, slots={slot: use.resolved() for slot, use in recipe.slots.items()})

    def _with_choice(self, slot: str, choice: dict[str, Any]) -> "Recipe":
        if slot == "sampler" and "name" in choice:
            chooses = Use("sampler", choice["name"]).factory.chooses
            slot = chooses if chooses in ("neighbours", "batches") else slot
        if slot == "batches":
            return self._with_part(slot, "sampler", choice if slot in self.slots else {"name": "neighbours"} | choice)
        if slot in self.slots:
            return self._with_part(slot, self.slots[slot].kind, choice)
        if slot != "neighbours":
            raise unknown_name("slot", slot, self.slots)
        filters = [at for at, name in enumerate(self.order) if self.slots[name].kind == "filter"]
        if not filters:
            raise InputError("This detector has no filter, so a choice of neighbours would have no effect.")
        at = self.order.index("filter") if "filter" in self.order else filters[0]
        # Values per edge would not fit neighbours that are chosen after them.
        writes = {n: self.slots[self.order[n]].factory.writes for n in filters}
        at = min([at, *(n for n in filters if any(name.startswith("edge.") for name in writes[n]))])
        order = [*self.order[:at], slot, *self.order[at:]]
        return replace(self, order=order)._with_part(slot, "sampler", choice)

    def _with_part(self, slot: str, kind: str, choice: dict[str, Any]) -> "Recipe":
        current, weights = self.slots.get(slot), dict(self.weights)
        if current is None and "name" not in choice:
            raise InputError(f"The choice for {slot!r} needs the name of a {kind}.")
        name = choice.pop("name", current and current.name)
        if kind == "loss" and "weight" in choice:
            weights[slot] = checked(choice.pop("weight"), NonNegative, f"The weight of {slot!r}")
        # A new part inherits the settings that it has in common with the old, such as the order of a filter.
        accepted = defaults_of(Use(kind, name).factory)
        inherited = {key: value for key, value in (current.settings if current else {}).items() if key in accepted}
        return replace(self, slots={**self.slots, slot: Use(kind, name, **inherited | choice)}, weights=weights)

    def to_json(self) -> dict[str, Any]:
        slots = {slot: asdict(use) for slot, use in self.slots.items()}
        return {"slots": slots, "order": self.order, "weights": dict(self.weights)}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Recipe":
        slots = {
            slot: Use(use["kind"], use["name"], **use["settings"]).resolved() for slot, use in saved["slots"].items()
        }
        return cls(slots, saved["order"], saved["weights"])


def _as_mapping(slot: str, choice: Any) -> dict[str, Any]:
    if isinstance(choice, str):
        return {"name": choice}
    if isinstance(choice, Mapping):
        return dict(choice)
    raise InputError(
        f"{slot} must be a part's name, or a mapping of name and settings; got {choice!r}. "
        "gadkit.register(name, cls) gives a class a name."
    )
