import inspect

import typer

app = typer.Typer(help="Work with detectors and their parts.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_plugins() -> None:
    """List every detector and part, with its origin and its settings' defaults."""
    from gadkit.hooks import registry
    from gadkit.hooks.settings import defaults_of

    for kind, name, factory, origin in registry().entries():
        typer.echo(f"{kind} {typer.style(name, bold=True)} ({origin})")
        defaults = defaults_of(factory.Settings if kind == "detector" else factory)
        details = [
            (inspect.getdoc(factory) or "").partition("\n")[0],
            " ".join(key if value is inspect.Parameter.empty else f"{key}={value}" for key, value in defaults.items()),
            " | ".join(f"preset={preset}" for preset in getattr(factory, "presets", ())),
        ]
        for line in filter(None, details):
            typer.echo(f"    {line}")
    for origin, reason in registry().failures.items():
        typer.echo(f"The plugin {origin} failed to load: {reason}", err=True)
