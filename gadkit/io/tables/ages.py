"""The days from which ages are counted. Later dates lie beyond all that a model has seen, but their ages do not."""

from datetime import date, timedelta

import numpy as np

from gadkit.errors import InputError
from gadkit.io.tables.kinds import STEPS
from gadkit.io.tables.layout import Layout
from gadkit.io.tables.summary import Summary, listed
from gadkit.io.tables.table import runs
from gadkit.training.schema import counted_from

_EPOCH = date(1970, 1, 1)
# Dates from this day on, such as 9999-12-31, stand for "never".
_NEVER = (date(2100, 1, 1) - _EPOCH).days
_IN_DAYS = " (days ago)"


class Ages:
    """Chooses the day for each feature that is an age. `layout` is the model's, or else knows no ages yet."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.days: dict[str, float] = {}
        self.dated: dict[str, int] = {}
        self.doubtful: list[str] = []
        self.shift = None if layout.as_of is None else _day(layout.as_of) - _training_day(layout)

    def choose(self, columns: list[str], times: np.ndarray, kind: str) -> list[str]:
        """The names of the features whose ages count from the end of `times`."""
        names = [column + (" (steps ago)" if kind == STEPS else _IN_DAYS) for column in columns]
        firsts, lasts, counts = _quarters(times, np.inf if kind == STEPS else _NEVER)
        dated = int(counts.sum())
        trained = self.layout.ages.get(names[0])
        day = latest = _latest(firsts, lasts, counts) if dated else trained or 0.0
        if trained is not None and self.shift is not None and kind != STEPS:
            day = trained + self.shift
        elif trained is not None:
            day = counted_from(latest, dated, trained, self.layout.dated.get(names[0]))
            self.doubtful += names[:1] if latest < trained - 1 and kind != STEPS else []
        self.days |= dict.fromkeys(names, day)
        self.dated |= dict.fromkeys(names, dated)
        return names

    def report(self, summary: Summary) -> None:
        by_date: dict[date, list[str]] = {}
        for name, day in self.days.items():
            if name.endswith(_IN_DAYS) and self.dated[name]:
                by_date.setdefault(_EPOCH + timedelta(day), []).append(name.removesuffix(_IN_DAYS))
        summary.facts += [f"Ages count from {day}: {listed(names, 4)}" for day, names in by_date.items()]
        for name in self.doubtful:
            used, trained = (_EPOCH + timedelta(days[name]) for days in (self.days, self.layout.ages))
            taken = "old rows of a table of that day" if used == trained else f"an earlier period, up to {used}"
            summary.warnings.append(
                f"the dates behind {name!r} end before those of training ({trained}), and are taken as {taken}. "
                "If that is wrong, give the day of these tables with --as-of."
            )


def _quarters(times: np.ndarray, bound: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per quarter of a day or step with times below `bound`: the first, the last, and their number."""
    firsts, lasts, counts = np.empty((3, 0))
    for (some,) in runs(times):
        new = np.sort(some[some < bound])
        order = (firsts := np.concatenate([firsts, new])).argsort(kind="stable")
        lasts, counts = np.concatenate([lasts, new])[order], np.concatenate([counts, np.ones(len(new))])[order]
        starts = np.flatnonzero(np.diff(np.floor(4 * firsts[order]), prepend=-np.inf))
        firsts, lasts, counts = (
            firsts[order][starts],
            np.maximum.reduceat(lasts, starts),
            np.add.reduceat(counts, starts),
        )
    return firsts, lasts, counts


def _latest(firsts: np.ndarray, lasts: np.ndarray, counts: np.ndarray) -> float:
    """Where the times stop following closely on each other, so that a few stray ones change nothing.

    A pause within a quarter is too short to matter.
    """
    early, late = np.searchsorted(counts.cumsum(), np.floor(np.array([0.25, 0.9]) * (counts.sum() - 1)), side="right")
    pauses = np.append(firsts[1:], np.inf) - lasts
    longest = max(1.0, 3 * pauses[early:late].max(initial=0))
    return float(lasts[early + (pauses[early:] > longest).argmax()])


def _day(text: str) -> int:
    try:
        return (date.fromisoformat(text) - _EPOCH).days
    except ValueError as error:
        raise InputError(f"--as-of takes a date such as 2024-01-31, got {text!r}.") from error


def _training_day(layout: Layout) -> float:
    """Edges tell it best: a node's dates may be those of birth or of expiry."""
    days = {name.removesuffix(_IN_DAYS): day for name, day in layout.ages.items() if name.endswith(_IN_DAYS)}
    if not days:
        raise InputError("--as-of is for scoring with a model that was trained on dates.")
    return max([day for name, day in days.items() if name not in layout.kinds] or days.values()) // 1
