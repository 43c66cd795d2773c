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
_BOUNDS = [f"{metric}_{end}" for metric in TITLES for end in ("low", "high")]


@dataclass(frozen=True)
class Run:
    """One fit and its test metrics, as fractions, or why it failed. `_low` and `_high` bound a 95% interval."""

    detector: str
    seed: int
    auroc: float = math.nan
    auprc: float = math.nan
    recall_at_k: float = math.nan
    macro_f1: float = math.nan
    seconds: float = math.nan
    peak_megabytes: float = math.nan
    error: str = ""
    auroc_low: float = math.nan
    auroc_high: float = math.nan
    auprc_low: float = math.nan
    auprc_high: float = math.nan
    recall_at_k_low: float = math.nan
    recall_at_k_high: float = math.nan
    macro_f1_low: float = math.nan
    macro_f1_high: float = math.nan

    def describe(self, metric: str) -> str:
        return f"{TITLES[metric]} {100 * getattr(self, metric):.1f} {_interval(vars(self), metric)}"


@dataclass(frozen=True)
class Comparison:
    runs: Sequence[Run]

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.runs if run.error]

    def summary(self) -> list[dict[str, Any]]:
        """Per detector, the number of finished runs and each measure's mean and standard deviation (`_std`).

        A metric's `_low` and `_high` are the means of the runs' bounds.
        """
        rows = []
        for name in dict.fromkeys(run.detector for run in self.runs):
            finished = [run for run in self.runs if run.detector == name and not run.error]
            row: dict[str, Any] = {"detector": name, "runs": len(finished)}
            for measure in _MEASURES:
                values = [getattr(run, measure) for run in finished] or [math.nan]
                row |= {measure: float(np.mean(values)), f"{measure}_std": float(np.std(values))}
            rows.append(
                row | {end: float(np.mean([getattr(run, end) for run in finished] or [math.nan])) for end in _BOUNDS}
            )
        return rows

    def table(self) -> Table:
        table = Table("Detector", "Runs", *TITLES.values(), "Time s", "Peak MB", box=None, pad_edge=False)
        table.collapse_padding = True
        table.caption = "Mean ± standard deviation over the runs. In brackets, the mean of their 95% intervals."
        for row in self.summary():
            means = {metric: f"{100 * row[metric]:.1f}±{100 * row[f'{metric}_std']:.1f}" for metric in TITLES}
            cells = [f"{mean}\n{_interval(row, metric)}" for metric, mean in means.items()]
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
            if measure in TITLES:
                lows, highs = ([row[f"{measure}_{end}"] for row in rows] for end in ("low", "high"))
                axes.hlines(range(len(rows)), lows, highs, linewidth=8, alpha=0.2)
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


def _interval(values: dict[str, Any], metric: str) -> str:
    return f"({100 * values[f'{metric}_low']:.1f}–{100 * values[f'{metric}_high']:.1f})"


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return spreadsheet_safe([value])[0]
    return "" if math.isnan(value) else value
