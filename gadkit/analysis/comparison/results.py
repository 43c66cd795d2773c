"""The runs of a comparison, and their summary as rows, a table, CSV files and a plot."""

import csv
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.table import Table
from rich.text import Text

from gadkit.files import atomic_path
from gadkit.io.scores import spreadsheet_safe
from gadkit.training.metrics import TITLES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = (*TITLES, "seconds", "peak_megabytes")


@dataclass(frozen=True)
class Run:
    """One fit and its test metrics, as fractions, or why it failed."""

    detector: str
    seed: int
    auroc: float = math.nan
    auprc: float = math.nan
    recall_at_k: float = math.nan
    macro_f1: float = math.nan
    seconds: float = math.nan
    peak_megabytes: float = math.nan
    error: str = ""


@dataclass(frozen=True)
class Comparison:
    runs: Sequence[Run]

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.runs if run.error]

    def summary(self) -> list[dict[str, Any]]:
        """Per detector, the number of finished runs and each measure's mean and standard deviation (`_std`)."""
        rows = []
        for name in dict.fromkeys(run.detector for run in self.runs):
            finished = [run for run in self.runs if run.detector == name and not run.error]
            row: dict[str, Any] = {"detector": name, "runs": len(finished)}
            for measure in _MEASURES:
                values = [getattr(run, measure) for run in finished] or [math.nan]
                row |= {measure: float(np.mean(values)), f"{measure}_std": float(np.std(values))}
            rows.append(row)
        return rows

    def table(self) -> Table:
        table = Table("Detector", "Runs", *TITLES.values(), "Time s", "Peak MB", box=None, pad_edge=False)
        table.collapse_padding = True
        for row in self.summary():
            cells = [f"{100 * row[metric]:.1f}±{100 * row[f'{metric}_std']:.1f}" for metric in TITLES]
            cells += [f"{row['seconds']:.1f}", f"{row['peak_megabytes']:.0f}"]
            table.add_row(Text(row["detector"]), str(row["runs"]), *(cells if row["runs"] else ["failed"]))
        return table

    def plot(self) -> "Figure":
        from matplotlib.figure import Figure

        rows = self.summary()[::-1]
        panels = {**TITLES, "seconds": "Seconds", "peak_megabytes": "Peak MB"}
        figure = Figure((13, 1.2 + 0.32 * len(rows)), layout="constrained")
        for axes, (measure, title) in zip(figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True):
            means, spreads = ([row[key] for row in rows] for key in (measure, f"{measure}_std"))
            axes.errorbar(means, range(len(rows)), xerr=spreads, fmt="o", capsize=3)
            axes.set_yticks(range(len(rows)), [row["detector"] for row in rows], parse_math=False)
            axes.set(title=title, ylim=(-0.5, len(rows) - 0.5))
            axes.grid(alpha=0.3)
        return figure

    def write(self, folder: Path) -> None:
        """runs.csv, summary.csv and comparison.png."""
        for name, rows in (("runs.csv", [asdict(run) for run in self.runs]), ("summary.csv", self.summary())):
            with atomic_path(folder / name) as draft, draft.open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, rows[0])
                writer.writeheader()
                writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
        with atomic_path(folder / "comparison.png") as draft:
            self.plot().savefig(draft, dpi=120)

    def __rich__(self) -> Table:
        return self.table()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return spreadsheet_safe([value])[0]
    return "" if math.isnan(value) else value
