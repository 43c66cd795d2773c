"""The DATA argument and its options, which every command that reads a graph shares."""

import functools
import inspect
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gadkit
from gadkit.errors import InputError

if TYPE_CHECKING:
    from gadkit.graph import Graph
    from gadkit.tables import Tables
    from gadkit.training import Detector

_STORE_FILE = re.compile(r".+\.bin|gadkit-store\.json")


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


@dataclass(frozen=True)
class Data:
    path: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help="A graph file, a store or a data set's name, unless tables are given."),
    ] = None
    nodes: Annotated[list[str] | None, _option("[TYPE=]FILE", "A table with one row per node; may repeat.")] = None
    edges: Annotated[list[str] | None, _option("[NAME=]FILE", "A table with one row per edge; may repeat.")] = None
    labels: Annotated[list[str] | None, _option("FILE", "Ids and labels, or a list of anomalies; may repeat.")] = None
    id: Annotated[str | None, _option("COL", "The nodes' ids.")] = None
    label: Annotated[str | None, _option("COL", "The labels.")] = None
    positive: Annotated[str | None, _option("VALUE", "The label of an anomaly, if not 1, true or yes.")] = None
    negative: Annotated[str | None, _option("VALUE", "The label of a normal node; others then mean unknown.")] = None
    unlabelled_as_normal: Annotated[
        bool, typer.Option("--unlabelled-as-normal", help="For when only anomalies are labelled.")
    ] = False
    source: Annotated[str | None, _option("COL", "Where each edge starts.")] = None
    target: Annotated[str | None, _option("COL", "Where each edge ends.")] = None
    types: Annotated[list[str] | None, _option("COL=TYPE", "The kind of node that ids name; may repeat.", "--type")] = (
        None
    )
    relation: Annotated[str | None, _option("COL", "The name of each edge's relation.")] = None
    link_by: Annotated[list[str] | None, _option("COL", "Link the nodes that share a value; may repeat.")] = None
    ignore: Annotated[list[str] | None, _option("COL", "Leave a column out; may repeat.")] = None
    category: Annotated[list[str] | None, _option("COL", "Read numbers as codes; may repeat.")] = None
    directed: Annotated[bool, typer.Option("--directed", help="Keep the direction of edges.")] = False
    weight: Annotated[str | None, _option("COL", "The edges' weights.")] = None
    time: Annotated[list[str] | None, _option("COL", "Fit on the past and test on the future; may repeat.")] = None
    separator: Annotated[str | None, _option("S", "Between the cells of text files, such as ; or tab.")] = None
    quoting: Annotated[str | None, _option("HOW", 'backslash for \\" in cells, or none if quotes are text.')] = None
    missing: Annotated[list[str] | None, _option("[COL=]VALUE", "A value that stands for none; may repeat.")] = None
    date_format: Annotated[
        list[str] | None, _option("COL=FORMAT", "Such as %d/%m/%y, excel, seconds or number; may repeat.")
    ] = None
    decimal_comma: Annotated[
        bool | None, typer.Option("--decimal-comma/--no-decimal-comma", help="Whether 1,5 is one and a half.")
    ] = None
    encoding: Annotated[str | None, _option("NAME", "Of text files that are not UTF-8, such as cp1252.")] = None
    as_of: Annotated[str | None, _option("DATE", "The day that the tables describe, from which ages count.")] = None

    def read(self, model: "Detector | None" = None) -> "Tables":
        """The graph with what was understood of it, read as the model's training data was if a model is given."""
        from gadkit.tables import Tables

        if self.path is not None:
            return Tables.of(gadkit.load(self._checked_path(self.path)))
        return self._from_tables(gadkit.read_tables, model)

    def prepare(self, out: Path, memory: str, model: "Detector | None") -> "Tables":
        prepare = functools.partial(gadkit.prepare, out=out, memory=memory)
        if self.path is not None and model is not None:
            raise InputError(f"--like is for tables, and cannot be combined with DATA ({self.path}).")
        return self._from_tables(prepare, model) if self.path is None else prepare(self._checked_path(self.path))

    def graph(self, model: "Detector | None" = None, facts: bool = False) -> "Graph":
        """Only the graph. Warnings go to stderr, after the summary's facts if those are asked for."""
        from gadkit.io.tables.summary import printable

        if self.path is not None:
            return gadkit.load(self._checked_path(self.path))
        if self.time and model is None:
            raise InputError("Only `gadkit fit` splits by --time.")
        tables = self.read(model)
        if facts:
            typer.echo(printable(tables.summary.facts), err=True)
        typer.echo(tables.summary.warning_text(), err=True, nl=bool(tables.summary.warnings))
        return tables.graph

    def protect(self, outputs: Iterable[Path], *other_inputs: str | Path) -> None:
        """Refuse to write over a file that the command reads."""
        from gadkit.io.tables.paths import files_of, without_sheet

        tables = [*(self.labels or ()), *(file for _, file in _named(self.nodes) + _named(self.edges))]
        given = [self.path, *(without_sheet(file)[0] for name in tables for file in files_of(name)), *other_inputs]
        inputs = [path for file in given if file and (path := Path(file).expanduser()).exists()]
        # A store's files are inputs too.
        inputs += [
            file for path in inputs if path.is_dir() for file in path.iterdir() if _STORE_FILE.fullmatch(file.name)
        ]
        for output in outputs:
            if output.exists() and any(map(output.samefile, inputs)):
                raise InputError(f"--out would overwrite the input {output}. Choose another place.")

    def _from_tables(self, read: Callable[..., "Tables"], model: "Detector | None") -> "Tables":
        from gadkit.io.tables import TableWarning

        if not (self.nodes or self.edges):
            raise InputError("Give a graph file, a store or a data set's name, or tables with --nodes and --edges.")
        with warnings.catch_warnings():
            # The commands print them from the summary.
            warnings.simplefilter("ignore", TableWarning)
            return read(
                **{**self._table_options(), "nodes": _named(self.nodes), "edges": _named(self.edges)}, like=model
            )

    def _checked_path(self, path: str) -> str:
        from gadkit.io.tables.paths import TABLES

        for name in self._table_options():
            option = "type" if name == "types" else name.replace("_", "-")
            raise InputError(f"--{option} is for tables, and cannot be combined with DATA ({path}).")
        if TABLES.intersection(Path(path.lower()).suffixes) and not Path(path).is_dir():
            raise InputError(f"{path} is a table. Give it with --nodes or --edges.")
        return path

    def _table_options(self) -> dict[str, Any]:
        unset = vars(Data())
        return {name: value for name, value in vars(self).items() if name != "path" and value not in (unset[name], [])}


def _named(given: list[str] | None) -> list[tuple[str | None, str]]:
    """Each [NAME=]FILE. A file's own name may have the sign too."""
    from gadkit.io.tables.paths import files_of

    parts = ((text, *text.partition("=")) for text in given or ())
    return [(name, file) if equals and not files_of(text) else (None, text) for text, name, equals, file in parts]


def with_data(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of `Data` in place of the command's parameter `data`."""
    fields = inspect.signature(Data).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        command(data=Data(**{name: arguments.pop(name) for name in fields if name in arguments}), **arguments)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "data"]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *fields.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
