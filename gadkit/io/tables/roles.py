"""Which columns hold ids, sources, targets and labels, where the caller has not said."""

import re
from collections.abc import Iterable

from gadkit.errors import InputError
from gadkit.io.tables.kinds import named_as_id, words_of
from gadkit.io.tables.summary import listed
from gadkit.io.tables.table import Table

_IDS = ("id", "node", "account", "user", "customer", "client", "member", "entity", "uid", "uuid", "userid", "nodeid")
_SOURCES = ("source", "src", "from", "sender", "payer", "orig", "origin", "originator", "debtor", "caller")
_TARGETS = ("target", "dst", "dest", "destination", "to", "receiver", "recipient", "payee", "beneficiary", "creditor")
_PAIRED = ("callee", "follower", "followee", "followed", "referrer", "referee", "referred", "inviter", "invitee")
_LABELS = ("label", "fraud", "fraudulent", "fraudster", "anomaly", "anomalous", "outlier", "banned", "illicit", "spam")
_LIKE_A_LABEL = re.compile(f"(is|has|confirmed)?({'|'.join(_LABELS)}|laundering|target|class|y)(flag|label)?")
# Anomaly, normal and unknown.
_MOST_LABEL_VALUES = 3

USUAL_NAMES = (*_IDS, *_SOURCES, *_TARGETS, "label")


def present(table: Table, names: Iterable[str | None]) -> list[str]:
    """The table's spelling of those names that it has."""
    return [own for name in names if (own := table.find(name))]


def others(table: Table, taken: Iterable[str | None]) -> list[str]:
    skipped = set(present(table, taken))
    return [name for name in table.names if name not in skipped]


def find_id(table: Table, taken: Iterable[str | None], option: str = "--id") -> str:
    free = others(table, taken)
    if not table.has_header or len(table.names) == 1:
        return table.names[0]
    named = [name for name in free if words_of(name) == ["id"]]
    named = named or [name for name in free if named_as_id(name) or "".join(words_of(name)) in _IDS]
    if len(named) > 1:
        named = [name for name in named if _count_distinct(table, name) > table.num_rows / 2]
    if len(named) != 1:
        raise _ask(table, "holds the ids", option)
    return named[0]


def find_ends(
    table: Table, source: str | None, target: str | None, taken: Iterable[str | None], typed: Iterable[str]
) -> tuple[str, str]:
    free = others(table, [*taken, source, target])
    source, target = source or _only_named(free, _SOURCES), target or _only_named(free, _TARGETS)
    rest = [name for name in free if name not in (source, target)]
    missing = (source is None) + (target is None)
    # Columns that were given a type hold ids.
    if len(with_type := [name for name in rest if name in present(table, typed)]) == missing:
        rest = with_type
    if len(rest) < missing or (table.has_header and 0 < missing < len(rest)):
        raise _ask(table, "holds the sources and which the targets", "--source and --target")
    source, target = source or rest.pop(0), target or rest.pop(0)
    if source == target:
        raise InputError(f"{table.title}: the column {source!r} cannot be both the source and the target.")
    return source, target


def find_label(table: Table, taken: Iterable[str | None]) -> str | None:
    """The label column of a table of labels. None if it only lists ids."""
    free = others(table, taken)
    if len(free) < 2 or not table.has_header:
        return next(iter(free), None)
    named = [name for name in free if looks_like_label(table, name)]
    if len(named) != 1:
        raise _ask(table, "holds the labels", "--label, or --ignore them all if it lists only anomalies")
    return named[0]


def named_as_source(name: str) -> bool:
    return _only_named([name], _SOURCES) is not None


def is_directional(name: str) -> bool:
    """Whether it names an end of an edge by its role, as `sender` and `to_account` do."""
    return _only_named([name], _SOURCES + _TARGETS + _PAIRED) is not None


def looks_like_label(table: Table, name: str) -> bool:
    return bool(_LIKE_A_LABEL.fullmatch("".join(words_of(name)))) and _count_distinct(table, name) <= _MOST_LABEL_VALUES


def _only_named(names: list[str], words: tuple[str, ...]) -> str | None:
    exact = [name for name in names if "".join(words_of(name)).removesuffix("id") in words]
    found = exact or [name for name in names if set(words_of(name)) & set(words)]
    return found[0] if len(found) == 1 else None


def _count_distinct(table: Table, name: str) -> int:
    return int(table.values(f"count(DISTINCT {table.text(name)})")[0])


def _ask(table: Table, what: str, options: str) -> InputError:
    return InputError(f"Which column of {table.title} {what}? Say so with {options}. It has {listed(table.names)}.")
