import platform

import typer

import gadkit


def info() -> None:
    """Show versions, vector instruction sets, CUDA architectures and the back ends in use."""
    import torch

    from gadkit.ops.backend import describe

    versions = {"gadkit": gadkit.__version__, "torch": torch.__version__, "Python": platform.python_version()}
    for name, value in {**versions, "Machine": f"{platform.system()} {platform.machine()}", **describe()}.items():
        typer.echo(f"{name + ':':25}{value}")
