"""An explanation and its causes, as data and in words."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

_SHOWN_PER_KIND = 5
_LABEL_WORDS = {1: ", a known anomaly", 0: ", known to be normal", None: ""}


@dataclass(frozen=True)
class Cause:
    kind: ClassVar[str]
    # The feature's or relation's name, or the neighbour's id.
    name: str
    # How much the score falls without this cause, in the explanation's `unit`. Negative if it rises.
    effect: float
    score_without: float


@dataclass(frozen=True)
class FeatureCause(Cause):
    """Removed by giving the node the typical value. None stands for a missing value."""

    kind: ClassVar[str] = "feature"
    value: str | float | None
    typical: str | float | None

    def __str__(self) -> str:
        return f"{self.name}: {_in_words(self.value)} (typical: {_in_words(self.typical)})"


@dataclass(frozen=True)
class RelationCause(Cause):
    """Removed by cutting all the node's links in the relation."""

    kind: ClassVar[str] = "relation"
    shared_key: bool
    neighbours: int
    known_anomalies: int

    def __str__(self) -> str:
        others = _counted(self.neighbours, "other", "others")
        links = f"Shares its {self.name} with {others}" if self.shared_key else f"Linked to {others} by {self.name}"
        known = _counted(self.known_anomalies, "known anomaly", "known anomalies")
        return f"{links}, including {known}" if self.known_anomalies else links


@dataclass(frozen=True)
class NeighbourCause(Cause):
    """Removed by cutting its links with the node. `label` is None unless the model may read it."""

    kind: ClassVar[str] = "neighbour"
    row: int
    relations: tuple[str, ...]
    label: int | None

    def __str__(self) -> str:
        return f"Linked by {', '.join(self.relations)} to {self.name}{_LABEL_WORDS[self.label]}"


@dataclass(frozen=True)
class Explanation:
    """Why a node has its score. Effects are measured one at a time, so they do not add up to the score."""

    node_id: str
    score: float
    flagged: bool
    # Relations often stand in for each other, so cutting all of them can matter even if cutting one does not.
    score_without_links: float
    # "log-odds" where scores are probabilities, else "score".
    unit: str
    # From the one that raises the score most to the one that lowers it most. Causes without effect are left out.
    causes: tuple[Cause, ...]
    # The node's score on the part of the graph where the effects were measured.
    local_score: float
    # Whether that part holds all that the model looks at, and gives the real score.
    exact: bool
    # The relations in which the node has too many neighbours to test them one by one.
    crowded: tuple[str, ...]

    @property
    def features(self) -> list[FeatureCause]:
        return [cause for cause in self.causes if isinstance(cause, FeatureCause)]

    @property
    def relations(self) -> list[RelationCause]:
        return [cause for cause in self.causes if isinstance(cause, RelationCause)]

    @property
    def neighbours(self) -> list[NeighbourCause]:
        return [cause for cause in self.causes if isinstance(cause, NeighbourCause)]

    def to_json(self) -> dict[str, Any]:
        """Values that `json.dumps` takes."""
        return asdict(self) | {"causes": [{"kind": cause.kind} | asdict(cause) for cause in self.causes]}

    def __str__(self) -> str:
        verdict = f"{self.node_id} scores {self.score:.4g} and is {'flagged' if self.flagged else 'not flagged'}."
        lines = [f"{verdict} Without any of its links it would score {self.score_without_links:.4g}."]
        for kind in ("feature", "relation", "neighbour"):
            causes = [cause for cause in self.causes if cause.kind == kind]
            strongest = sorted(causes, key=lambda cause: -abs(cause.effect))[:_SHOWN_PER_KIND]
            if strongest:
                lines += ["", f"{'Effect':>9}  {'Without':>9}  {kind.title()}s"]
                lines += [f"{c.effect:+9.3g}  {c.score_without:9.3g}  {c}" for c in causes if c in strongest]
        meaning = f"An effect is what the cause adds to the {self.unit}; beside it is the score without the cause."
        lines += ["", meaning if self.causes else "No single feature, relation or neighbour changes this score."]
        if not self.exact:
            lines.append(f"Measured on a sample of the node's surroundings, where it scores {self.local_score:.4g}.")
        if self.crowded:
            lines.append(f"It has too many neighbours by {', '.join(self.crowded)} to test them one by one.")
        # An id or a name must not steer the terminal.
        return "\n".join("".join(c if c.isprintable() else repr(c)[1:-1] for c in line) for line in lines)


def _in_words(value: str | float | None) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
    return "missing" if value is None else value


def _counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"
