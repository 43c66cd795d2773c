"""The day from which ages count: `as_of`, or else the end of the dated edges, or else the training table's own."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from gadkit.errors import InputError
from gadkit.features.ages import IN_STEPS
from gadkit.graph.mapped import runs
from gadkit.graph.table_spec import Age, TableSpec

_EPOCH, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(1)
# Dates from this day on, such as 9999-12-31, stand for "never".
_NEVER = (datetime(2100, 1, 1, tzinfo=UTC) - _EPOCH).days
_STRAY_SHARE, _STRAY_DAYS = 0.01, 30
_ODD = np.uint64(0x9E3779B97F4A7C15)
# Such dates do not tell when a table was made.
_NOT_RECENT = re.compile(
    r"birth|born|expir|maturity|deadline|expected|estimated|scheduled|planned|renewal"
    r"|(?<![a-z])(dob|due|until|valid|next|exp|expdate|duedate|eta)(?![a-z])",
    re.IGNORECASE,
)


def shown(day: float) -> str:
    return str(np.datetime64(int(day // 1), "D"))


def measured(name: str, times: np.ndarray, of_edges: bool) -> Age:
    """The age of that name, whose day is yet to be set. `times` may lie in a file, and has NaN where one is missing."""
    steps, digest = name.endswith(IN_STEPS), 0
    # Per quarter of a day or step: the first time, the last, and their number. No shorter pause matters.
    firsts, lasts, counts = np.empty((3, 0))
    for (some,) in runs(times):
        new = np.sort(some[some < (np.inf if steps else _NEVER)])
        seconds = np.round(new * 86_400).view(np.uint64) * _ODD
        digest += int((seconds ^ seconds >> np.uint64(32)).sum())
        order = (firsts := np.concatenate([firsts, new])).argsort(kind="stable")
        lasts, counts = np.concatenate([lasts, new])[order], np.concatenate([counts, np.ones(len(new))])[order]
        starts = np.flatnonzero(np.diff(np.floor(4 * firsts[order]), prepend=-np.inf))
        firsts, lasts = firsts[order][starts], np.maximum.reduceat(lasts, starts)
        counts = np.add.reduceat(counts, starts)
    if not (count := int(counts.sum())):
        return Age(name, of_edges, 0, 0, 0, 0, 0, 0, "")
    pauses = np.append(firsts[1:], np.inf) - lasts

    def end(earliest: float, usual: float, least: float) -> float:
        """Before the first pause from the `earliest` time on that is much longer than any up to the `usual` one."""
        quarter, early, late = np.searchsorted(counts.cumsum(), [(count - 1) // 4, earliest, usual], side="right")
        return float(lasts[early + (pauses[early:] > max(least, 3 * pauses[quarter:late].max(initial=0))).argmax()])

    most, last = np.ceil((1 - _STRAY_SHARE) * (count - 1)), float(lasts[-1])
    ends = last if steps else end(most, most, _STRAY_DAYS), end((count - 1) // 4, np.floor(0.9 * (count - 1)), 1)
    return Age(name, of_edges, 0, count, float(firsts[0]), last, *ends, f"{digest % 2**64:x}")


def clocks(spec: TableSpec, steps: bool = False) -> list[Age]:
    """The ages whose dates best tell the day of the tables."""
    ages = [age for age in spec.ages if age.count and age.name.endswith(IN_STEPS) == steps]
    recent = [age for age in ages if not _NOT_RECENT.search(age.name)]
    times = [f" {name.casefold()} " for name in spec.options.time]
    named = [age for age in ages if age.of_edges and any(name in age.name.casefold() for name in times)]
    return named or [age for age in recent if age.of_edges] or recent or ages


def with_days(spec: TableSpec, trained: TableSpec | None = None) -> TableSpec:
    """With the day of each age: for training, or for the model that was `trained`, whose ages alone are kept."""
    if spec.options.as_of and all(age.name.endswith(IN_STEPS) for age in (trained or spec).ages):
        raise InputError("--as-of is the day from which ages count, but no feature is made of dates.")
    if trained is None:
        days = [_own_day(spec, age.name.endswith(IN_STEPS)) for age in spec.ages]
    else:
        known = {age.name: age for age in trained.ages}
        spec = replace(spec, ages=tuple(age for age in spec.ages if age.name in known))
        pairs = [(age, known[age.name]) for age in spec.ages]
        days = _known_days(pairs, spec, trained) or [
            before.day + _time_passed(spec, trained, age.name.endswith(IN_STEPS)) for age, before in pairs
        ]
    return replace(spec, ages=tuple(replace(age, day=day) for age, day in zip(spec.ages, days, strict=True)))


def _own_day(spec: TableSpec, steps: bool) -> float:
    if spec.options.as_of and not steps:
        return _parsed(spec.options.as_of)
    return max((age.end for age in clocks(spec, steps)), default=0.0)


def _time_passed(spec: TableSpec, trained: TableSpec, steps: bool) -> float:
    """All ages move by this much, so that those of a format 1 model keep their distances from each other."""
    now, then = _own_day(spec, steps), max((age.day for age in clocks(trained, steps)), default=0.0)
    if spec.options.as_of and not steps:
        # A date without a time keeps the training tables' time of day.
        return now - (then if ":" in spec.options.as_of else then // 1)
    if not (telling := clocks(spec, steps)):
        return 0
    if not telling[0].of_edges:
        raise InputError(
            "These are not the training tables, and no dated edges tell from which day their ages count. Give the day "
            f"that they describe, such as --as-of {shown(now)}, which is their latest date (as_of= in Python). "
            f"The training tables counted from {shown(then)}."
        )
    return now - then


def _known_days(pairs: list[tuple[Age, Age]], spec: TableSpec, trained: TableSpec) -> list[float] | None:
    """The days of tables that the model has seen, and of a format 1 store, which chose its own."""
    if all(age.digest is None and before.digest is None for age, before in pairs):
        kept = [bool(spec.options.as_of) or age.count >= before.count / 2 for age, before in pairs]
        return [age.day if keep else max(age.day, before.day) for keep, (age, before) in zip(kept, pairs, strict=True)]

    def seen(age: Age, before: Age) -> float | None:
        if not age.count:
            return before.day
        if age.digest is not None and before.digest is not None:
            return dict([*before.also, (before.digest, before.day)]).get(age.digest)
        if before.digest is None and trained.options.time:
            # It kept the dates of the past alone.
            return age.format_1_end if age.count >= before.count and age.first <= before.day <= age.last else None
        return before.day if (age.count, age.format_1_end) == (before.count, before.format_1_end) else None

    days = [day for pair in pairs if (day := seen(*pair)) is not None]
    return days if len(days) == len(pairs) and not spec.options.as_of else None


def _parsed(text: str) -> float:
    try:
        time = datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"--as-of takes a date such as 2024-01-31, got {text!r}.") from error
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) / _DAY
