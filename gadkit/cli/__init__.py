"""Thin commands over the Python API. Each imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from gadkit.cli import bench, compare, demo, explain, features, fit, info, plugins, prepare, score, spectrum
from gadkit.cli.together import require_alone
from gadkit.errors import GadkitError

app = typer.Typer(
    help="Graph anomaly and fraud detection.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    fit.fit,
    score.score,
    explain.explain,
    features.features,
    prepare.prepare,
    compare.compare,
    spectrum.spectrum,
    bench.bench,
    info.info,
):
    app.command()(command)
app.add_typer(plugins.app, name="plugins")


@app.callback()
def _before(context: typer.Context) -> None:
    require_alone(context.invoked_subcommand)


def main() -> None:
    try:
        app(prog_name="gadkit")
    except (GadkitError, OSError) as error:
        sys.exit(f"Error: {error}")
