"""The DATA argument and its options, which every command that reads a graph shares."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gadkit

if TYPE_CHECKING:
    from gadkit.graph import Graph
    from gadkit.training import Detector


@dataclass(frozen=True)
class Data:
    path: Annotated[str, typer.Argument(metavar="DATA", help="A graph file.", show_default=False)]

    def graph(self, model: "Detector | None" = None) -> "Graph":
        """The graph, read as the model's training data was if a model is given."""
        return gadkit.load(self.path)


def with_data(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of `Data` in place of the command's parameter `data`."""
    fields = inspect.signature(Data).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        command(data=Data(**{name: arguments.pop(name) for name in fields}), **arguments)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "data"]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *fields.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
