"""Checks settings against the annotations of the constructor that takes them."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from gadkit.errors import InputError, unknown_name


@dataclass(frozen=True)
class Between:
    """Inclusive bounds for an `Annotated` number, and how to say them."""

    lowest: float
    highest: float
    wording: str


Count = Annotated[int, Between(1, math.inf, "at least 1")]
Natural = Annotated[int, Between(0, math.inf, "at least 0")]
Positive = Annotated[float, Between(math.ulp(0), math.inf, "above 0")]
NonNegative = Annotated[float, Between(0, math.inf, "at least 0")]
Share = Annotated[float, Between(0, 1, "from 0 to 1")]
Probability = Annotated[float, Between(0, math.nextafter(1, 0), "from 0 to below 1")]

_PLAIN = {bool: "true or false", int: "a whole number", float: "a number", str: "text", NoneType: "none"}


def defaults_of(factory: type) -> dict[str, Any]:
    """Each setting's default, or `inspect.Parameter.empty` if it must be given."""
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return {name: p.default for name, p in inspect.signature(factory).parameters.items() if p.kind in named}


def resolve(factory: type, given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """All of the factory's settings: the given ones checked, the rest at their defaults."""
    settings = defaults_of(factory)
    annotations = get_type_hints(inspect.getattr_static(factory, "__init__"), include_extras=True)
    for name, value in given.items():
        if name not in settings:
            raise unknown_name(f"setting of {owner}:", name, settings)
        settings[name] = checked(value, annotations.get(name, Any), f"The setting {name!r} of {owner}")
    for name, value in settings.items():
        if value is inspect.Parameter.empty:
            raise InputError(f"The setting {name!r} of {owner} must be given.")
    return settings


def checked(value: Any, annotation: Any, what: str) -> Any:
    try:
        return _convert(value, annotation)
    except _Mismatch:
        raise InputError(f"{what} must be {_describe(annotation)}, got {value!r}.") from None


class _Mismatch(Exception):
    pass


def _convert(value: Any, annotation: Any) -> Any:
    """The value as plain Python, which a model file can hold."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        for alternative in arguments:
            try:
                return _convert(value, alternative)
            except _Mismatch:
                continue
    elif origin is Annotated:
        number = _convert(value, arguments[0])
        if all(bound.lowest <= number <= bound.highest for bound in arguments[1:] if isinstance(bound, Between)):
            return number
    elif origin is Literal:
        if value in arguments:
            return arguments[arguments.index(value)]
    elif origin is tuple:
        if isinstance(value, list | tuple):
            return tuple(_convert(item, arguments[0]) for item in value)
    elif annotation in (int, float):
        kind = Integral if annotation is int else Real
        if isinstance(value, kind) and not isinstance(value, bool) and math.isfinite(value):
            return annotation(value)
    elif annotation not in _PLAIN or isinstance(value, annotation):
        return value
    raise _Mismatch


def _describe(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " or ".join(map(_describe, arguments))
    if origin is Annotated:
        return ", ".join([_describe(arguments[0]), *(b.wording for b in arguments[1:] if isinstance(b, Between))])
    if origin is Literal:
        return f"one of {', '.join(map(repr, arguments))}"
    if origin is tuple:
        return f"a list, each item {_describe(arguments[0])}"
    return _PLAIN.get(annotation, "anything")
