"""Measures the effect of each cause by scoring the node without it."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from gadkit.graph import Graph
from gadkit.training.explanation.causes import Cause, Explanation, FeatureCause, NeighbourCause, RelationCause
from gadkit.training.explanation.field import Field, Removal
from gadkit.training.explanation.search import single_effects
from gadkit.training.explanation.values import feature_name, readable, typical_values

if TYPE_CHECKING:
    from gadkit.training.base import Detector

_VALUES_AT_ONCE, _NODES_AT_ONCE = 4_000_000, 50_000
# Above this many features a field has fewer links in proportion, down to the least number.
_WIDE, _LEAST_LINKS = 128, 64
# Relative differences: up to the first is float32 rounding; up to the second, two scores count as the same.
_ROUNDING, _SAME = 1e-5, 1e-3


class Effort(NamedTuple):
    """Bounds on the work for one node: links read per step outwards, and removals per kind of cause and round."""

    links: int = 4096
    tests: int = 32


def explain(model: "Detector", graph: Graph, node_id: str | int) -> Explanation:
    return Explainer(model, graph).explain(graph.row_of(node_id))


class Explainer:
    """Explains nodes of one graph. Passing the model's `scores` for it saves scoring each node."""

    def __init__(
        self, model: "Detector", graph: Graph, scores: Tensor | None = None, effort: Effort | None = None
    ) -> None:
        self.model, self.graph, self.scores = model, model.prepare(graph), scores
        self._given = graph
        self.links, self.tests = effort or Effort()
        self.links = min(self.links, max(_LEAST_LINKS, self.links * _WIDE // self.graph.num_features))
        self.typical, self.spread = typical_values(self.graph)
        self.in_log_odds = model.calibration_ is not None

    def explain(self, row: int) -> Explanation:
        node = torch.tensor([row], device=self.graph.device)
        score = self.model.score(self._given, nodes=node)[0] if self.scores is None else self.scores[row].double()
        field = Field(self.graph, row, self.model.hops, self.links)
        # Copies would share the context of a model that reads the whole graph.
        trials = _Trials(self, field, together=not (math.isinf(self.model.hops) and field.complete))
        candidates = self._candidates(field, row)
        effects = single_effects(candidates, trials.effects, self.tests)
        (effect_of_links,) = trials.effects([Removal("relation", candidates["relation"])])
        level = self.level_of(score.cpu())
        causes = [
            self._cause(field, row, kind, member, effect=effect, score_without=self._score_of(level - effect))
            for (kind, member), effect in sorted(effects.items(), key=lambda item: -item[1])
            if effect
        ]
        return Explanation(
            node_id=str(self.graph.ids_of(node)[0]),
            score=float(score),
            flagged=bool(score > self.model.threshold_),
            score_without_links=self._score_of(level - effect_of_links),
            unit="log-odds" if self.in_log_odds else "score",
            causes=tuple(causes),
            local_score=self._score_of(trials.unchanged),
            exact=field.complete and bool((trials.unchanged - level).abs() <= _SAME * self.magnitude_of(level)),
            crowded=field.crowded,
        )

    def level_of(self, scores: Tensor) -> Tensor:
        """Scores on a scale that does not saturate."""
        return scores.logit(eps=1e-15) if self.in_log_odds else scores

    def magnitude_of(self, level: Tensor) -> Tensor:
        return level.abs() + self.in_log_odds

    def _score_of(self, level: Tensor) -> float:
        return float(level.sigmoid() if self.in_log_odds else level)

    def _candidates(self, field: Field, row: int) -> dict[str, Tensor]:
        """Ordered so that causes which probably act alike are tested together, and do not cancel."""
        x, graph = self.graph.x[row], self.graph
        features = (~x.isclose(self.typical, rtol=0, atol=0, equal_nan=True)).nonzero()[:, 0]
        deviation = ((x - self.typical) / self.spread)[features].nan_to_num(math.inf)
        neighbours = field.removable.any(0).nonzero()[:, 0]
        labels = torch.zeros_like(neighbours) if graph.y is None else graph.y[field.nodes[neighbours]]
        linked = torch.stack([relation.degree[row] > 0 for relation in graph.relations.values()])
        return {
            "feature": features[deviation.argsort(stable=True)],
            "relation": linked.nonzero()[:, 0],
            "neighbour": neighbours[labels.argsort(stable=True)],
        }

    def _cause(self, field: Field, row: int, kind: str, member: int, **measured: Any) -> Cause:
        graph, names = self.graph, list(self.graph.relations)
        if kind == "feature":
            value, typical = (readable(graph, member, float(x[member])) for x in (graph.x[row], self.typical))
            return FeatureCause(feature_name(graph, member), value=value, typical=typical, **measured)
        if kind == "relation":
            relation = graph.relations[names[member]]
            others = relation.neighbours(row)
            known = 0 if graph.y is None else int((graph.y[others] == 1).sum())
            counts = {"neighbours": len(others), "known_anomalies": known}
            return RelationCause(names[member], shared_key=relation.shared_key, **counts, **measured)
        other = field.nodes[member]
        label = None if graph.y is None or graph.y[other] < 0 else int(graph.y[other])
        via = tuple(name for name, linked in zip(names, field.removable[:, member], strict=True) if linked)
        return NeighbourCause(str(graph.ids_of(other[None])[0]), row=int(other), relations=via, label=label, **measured)


class _Trials:
    """Scores variants of one field, as disjoint copies in one graph if the model treats copies alike."""

    def __init__(self, explainer: Explainer, field: Field, together: bool) -> None:
        self.explainer, self.field = explainer, field
        room = min(_VALUES_AT_ONCE // field.size, _NODES_AT_ONCE // len(field.nodes))
        self.at_once = max(1, room) if together else 1
        # A model that samples while it scores gives copies different scores. One at a time, its draws repeat.
        twins = self._levels([Removal("feature", field.nodes[:0])] * min(self.at_once, 3))
        self.unchanged = twins[0]
        self.noise = _ROUNDING * explainer.magnitude_of(self.unchanged)
        if (twins - self.unchanged).abs().max() > self.noise:
            self.at_once = 1
            self.unchanged = self._levels([Removal("feature", field.nodes[:0])])[0]

    def effects(self, removals: Sequence[Removal]) -> list[float]:
        batches = [removals[first : first + self.at_once] for first in range(0, len(removals), self.at_once)]
        effects = self.unchanged - torch.cat([self._levels(batch) for batch in batches])
        return effects.where(effects.abs() > self.noise, 0).tolist()

    def _levels(self, removals: Sequence[Removal]) -> Tensor:
        scores = self.explainer.model.score_prepared(*self.field.copies(removals, self.explainer.typical))
        return self.explainer.level_of(scores.cpu())
