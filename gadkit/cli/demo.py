import csv
import hashlib
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from gadkit.errors import InputError
from gadkit.files import atomic_path

_OUT = Path("gadkit-demo")
# Lists the digests of what the demo last wrote, which is all that it may replace.
_RECEIPT = ".gadkit-demo"


def demo(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The folder for the tables and results.", file_okay=False)] = _OUT,
) -> None:
    """Write made-up account and transaction tables, and find the fraud rings in them. Needs no network."""
    from gadkit.cli.demo_tables import demo_tables, write_table
    from gadkit.cli.results import FILES

    tables = ["--nodes", str(out / "accounts.csv"), "--edges", str(out / "transactions.csv")]
    roles = ["--id", "account", "--label", "fraud", "--link-by", "device", "--relation", "kind", "--directed"]
    contents = demo_tables()
    with _replacing_only_its_own([out / name for name in (*contents, *FILES)], out / _RECEIPT):
        for name, columns in contents.items():
            write_table(out / name, columns)
        fit = ["fit", *tables, *roles, "--out", str(out)]
        typer.echo(f"Wrote made-up tables to {out}, and now running:\n  gadkit {shlex.join(fit)}\n")
        context.find_root().command.main(fit, prog_name="gadkit", standalone_mode=False)
    model = str(out / "model.gadkit")
    typer.echo(f"\nOpen {out / 'report.html'} in a browser. Then try:")
    for command in (
        ["explain", model, *tables, "--node", _top_unlabelled(out / "scores.csv")],
        ["score", model, *tables, "--out", str(out / "rescored.csv")],
        ["fit", *tables, *roles, "--detector", "bwgnn", "--out", str(out / "bwgnn")],
    ):
        typer.echo(f"  gadkit {shlex.join(command)}")


def _top_unlabelled(scores: Path) -> str:
    with scores.open(newline="", encoding="utf-8") as file:
        return next(row["id"] for row in csv.DictReader(file) if not row["label"])


@contextmanager
def _replacing_only_its_own(paths: list[Path], receipt: Path) -> Iterator[None]:
    own = receipt.read_text().split() if receipt.exists() else []
    for path, digest in _digests(paths).items():
        if digest not in own:
            raise InputError(f"{path} exists and is not as the demo left it. Give the demo another folder with --out.")
    try:
        yield
    finally:
        with atomic_path(receipt) as draft:
            draft.write_text("\n".join(_digests(paths).values()))


def _digests(paths: list[Path]) -> dict[Path, str]:
    digests = {}
    for path in filter(Path.exists, paths):
        with path.open("rb") as file:
            digests[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests
