"""How tables were read. A graph's `origin` and the model file hold it as JSON, so that later tables are read alike."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from gadkit.errors import InputError
from gadkit.io.tables.summary import Summary
from gadkit.io.tables.table import Database, folded

# Options that decide what the features and relations mean, so that later tables cannot change them.
_FIXED = ("link_by", "ignore", "category", "time", "relation", "weight", "directed")


@dataclass
class EdgeLayout:
    source: str
    target: str
    relation: str | None
    weight: str | None
    # The kind of each column that is summarised per node.
    kinds: dict[str, str] = field(default_factory=dict)
    # The values of the relation column.
    relations: list[str] = field(default_factory=list)


@dataclass
class Layout:
    id: str | None = None
    label: str | None = None
    positive: str | None = None
    negative: str | None = None
    unlabelled_as_normal: bool = False
    source: str | None = None
    target: str | None = None
    relation: str | None = None
    weight: str | None = None
    directed: bool = False
    link_by: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    category: list[str] = field(default_factory=list)
    time: list[str] = field(default_factory=list)
    decimal_comma: bool | None = None
    encoding: str | None = None
    as_of: str | None = None

    # The kind of each node column that is a feature.
    kinds: dict[str, str] = field(default_factory=dict)
    # The text columns of which only the commonest values were kept.
    cut: list[str] = field(default_factory=list)
    edges: dict[str, EdgeLayout] = field(default_factory=dict)
    # The labels that meant normal only because they were not `positive`.
    other_labels: list[str] = field(default_factory=list)
    # For each feature that is an age, the day that it is counted back from, and the number of dates behind it.
    ages: dict[str, float] = field(default_factory=dict)
    dated: dict[str, int] = field(default_factory=dict)
    # What later tables are compared with: each column's share of gaps, and the time that edges cover.
    gaps: dict[str, float] = field(default_factory=dict)
    spans: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_origin(cls, origin: Mapping[str, Any]) -> "Layout":
        if "kinds" not in origin:
            raise InputError("This model was not trained on tables. Give it a graph like the one it was trained on.")
        stored = deepcopy(dict(origin))
        stored["edges"] = {name: EdgeLayout(**edges) for name, edges in stored["edges"].items()}
        return cls(**stored)

    def updated(self, given: dict[str, Any]) -> "Layout":
        """With the options given for later tables, which may name their ids and spell their labels differently."""
        for name in given.keys() & _FIXED:
            stored = getattr(self, name)
            new = _folded_all(given[name]) - _folded_all(stored)
            # A column that is no feature is ignored anyway.
            if name == "ignore":
                new &= _folded_all([*self.kinds, *(column for edges in self.edges.values() for column in edges.kinds)])
            if new:
                was = f"with {stored!r}" if stored else "without it"
                raise InputError(f"Leave out --{name.replace('_', '-')}, or fit again: the model was trained {was}.")
        # Most encodings accept any bytes, so a remembered one would garble UTF-8 without an error.
        changes: dict[str, Any] = {"encoding": None, "as_of": None}
        changes |= {name: value for name, value in given.items() if name not in _FIXED}
        if changes.get("positive", self.positive) != self.positive:
            changes = {"negative": None, "other_labels": []} | changes
        return replace(self, **changes)


def _folded_all(value: Any) -> set[str]:
    return {folded(str(item)) for item in (value if isinstance(value, list) else [value])}


@dataclass(frozen=True)
class Reading:
    """What the steps of one reading share. While `learning`, they fill in the layout; otherwise they follow it."""

    db: Database
    layout: Layout
    summary: Summary
    learning: bool
    categories: Mapping[str, Sequence[str]]
    trained_encoding: str | None
