import inspect
import shlex
import textwrap
import traceback
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from gadkit.cli.options import Settings, parse_settings

app = typer.Typer(help="Work with detectors and their parts.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_plugins() -> None:
    """List every detector and part, with its origin and its settings' defaults."""
    from gadkit.hooks import registry
    from gadkit.hooks.settings import defaults_of

    offers = Counter((entry.kind, entry.name) for entry in registry().entries())
    for kind, name, factory, origin in registry().entries():
        typer.echo(f"{kind} {typer.style(name, bold=True)} ({origin})")
        defaults = defaults_of(factory.Settings if kind == "detector" else factory)
        details = [
            "Unusable: another plugin offers the same name. Uninstall one." if offers[kind, name] > 1 else "",
            (inspect.getdoc(factory) or "").partition("\n")[0],
            " ".join(key if value is inspect.Parameter.empty else f"{key}={value}" for key, value in defaults.items()),
            " | ".join(f"preset={preset}" for preset in getattr(factory, "presets", ())),
        ]
        for line in filter(None, details):
            typer.echo(f"    {line}")
    for origin, reason in registry().failures.items():
        typer.echo(f"The plugin {origin} failed to load: {reason}", err=True)


@app.command()
def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name by which users will choose it.")],
    kind: Annotated[
        Literal["detector", "family", "encoder", "sampler", "loss"],
        typer.Option(help="What to write. A detector comes with a filter of its own; a family adds features to auto."),
    ] = "detector",
    out: Annotated[Path | None, typer.Option(help="The project's folder; NAME by default.", file_okay=False)] = None,
) -> None:
    """Write a pip-installable project with a working detector or part, and its tests."""
    from gadkit.cli.scaffold import write_project

    folder = out or Path(name)
    for path in write_project(name, kind, folder):
        typer.echo(f"Wrote {path}")
    typer.echo(f"Next:\n  pip install -e {shlex.quote(str(folder.resolve()))}\n  gadkit plugins check {name}")


@app.command()
def check(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A detector, or a part to check inside one.")],
    settings: Settings = None,
) -> None:
    """Run the conformance checks that the built-in detectors pass."""
    from gadkit.testing import CheckFailed, run_checks

    failed = False
    for title, error in run_checks(name, **parse_settings(settings)):
        typer.echo(f"FAILED {title}: {error}" if error else f"passed {title}")
        if error and not isinstance(error, CheckFailed):
            typer.echo(textwrap.indent("".join(traceback.format_exception(error, limit=-3)), "    "), nl=False)
        failed |= error is not None
    raise typer.Exit(int(failed))
