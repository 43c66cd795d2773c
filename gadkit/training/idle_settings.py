"""Finds the settings of a recipe that change nothing, because their parts were replaced or weigh nothing."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

from gadkit.training.recipe import Recipe


def settings_without_parts(recipe_for: Callable[[Any], Recipe], settings: Any, choices: Mapping[str, Any]) -> list[str]:
    """Those that change the detector's own recipe, but not the one that runs with the user's `choices`."""
    own = recipe_for(settings)
    if not choices and all(own.weights.values()):
        return []
    changed = {each.name: each.default for each in fields(settings) if getattr(settings, each.name) != each.default}
    without = {name: recipe_for(replace(settings, **{name: default})) for name, default in changed.items()}
    return [
        name
        for name, other in without.items()
        if other.to_json() != own.to_json() and _running(other, choices) == _running(own, choices)
    ]


def _running(recipe: Recipe, choices: Mapping[str, Any]) -> dict[str, Any]:
    """Less the losses of weight 0, and less the choices of a part's own settings, which are meant to win."""

    def without_overrides(slot: str, choice: Any) -> Any:
        if slot not in recipe.slots or not isinstance(choice, Mapping):
            return choice
        return {key: value for key, value in choice.items() if key not in recipe.slots[slot].settings}

    chosen = recipe.with_choices({slot: without_overrides(slot, choice) for slot, choice in choices.items()})
    silent = {slot for slot, weight in chosen.weights.items() if not weight and slot != "loss"}
    slots = {slot: use for slot, use in chosen.slots.items() if slot not in silent}
    return replace(chosen, slots=slots, order=[slot for slot in chosen.order if slot not in silent]).to_json()
