"""What was understood of the tables, for a person to check."""

from collections.abc import Sequence
from dataclasses import dataclass, field

_NAMES_SHOWN = 20


class TableWarning(UserWarning):
    """Something in the tables that a person should check. The summary lists these too."""


@dataclass
class Summary:
    # Per table, its columns by role.
    roles: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Ids that edges or labels name and the nodes lack.
    unmatched_edge_ids: int = 0
    unmatched_label_ids: int = 0
    # Features that nearly equal the label.
    leaks: list[str] = field(default_factory=list)

    def warning_text(self) -> str:
        return printable([f"Warning: {warning}" for warning in self.warnings])

    def __str__(self) -> str:
        lines = []
        for title, rows in self.rows.items():
            lines.append(f"{title}: {rows:,} rows")
            lines += [f"  {role}: {listed(names)}" for role, names in self.roles.get(title, {}).items()]
        return f"{printable([*lines, *self.facts])}\n{self.warning_text()}".strip()


def listed(names: Sequence[str], most: int = _NAMES_SHOWN) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(lines: list[str]) -> str:
    """One text, in which no control character from a table can drive the terminal."""
    return "\n".join("".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in line) for line in lines)
