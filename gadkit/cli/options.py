"""Arguments that several commands share."""

import json
from typing import Annotated, Any

import typer

from gadkit.errors import InputError

Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")]
Seed = Annotated[int, typer.Option(help="Decides the split and all other random choices.")]
Top = Annotated[
    int | None, typer.Option(min=1, metavar="K", help="Flag K new suspects. Known anomalies do not count towards K.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting, such as epochs=50, preset=paper or filter=chebyshev."),
]

_WORDS = {"none": None, "true": True, "false": False}


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    settings = {}
    for assignment in assignments or []:
        key, equals, text = (piece.strip() for piece in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, got {assignment!r}.")
        if key in ("seed", "device", "name"):
            raise InputError(f"Give the {key} with --{'detector' if key == 'name' else key}, not with --set.")
        if key in settings:
            raise InputError(f"--set gives {key} twice. For a list, separate the values with commas.")
        settings[key] = _parse_value(text)
    return settings


def _parse_value(text: str) -> Any:
    for parse in (int, float, json.loads):
        try:
            return parse(text)
        except ValueError:
            continue
    return [_parse_value(item.strip()) for item in text.split(",")] if "," in text else _WORDS.get(text.lower(), text)
