"""Measures the effect of each cause by scoring the node without it."""

import copy
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from gadkit.explain.causes import Cause, Explanation, FeatureCause, NeighbourCause, RelationCause
from gadkit.explain.search import single_effects
from gadkit.explain.subgraph import EditableSubgraph, Removal
from gadkit.explain.values import as_number, feature_name, readable, typical_values
from gadkit.graph import Graph
from gadkit.torch_state import default_modes

# Models hold values for each node in each relation, so those are what is counted.
_VALUES_AT_ONCE, _NODE_RELATIONS_AT_ONCE = 4_000_000, 150_000
# Above this many features or relations a subgraph has fewer links, down to the least number.
_MANY_FEATURES, _MANY_RELATIONS, _LEAST_LINKS = 128, 16, 64
# Relative differences: up to the first is float32 rounding; up to the second, two scores count as the same.
_ROUNDING, _SAME = 1e-5, 1e-3

# Makes a cause, given its `effect` and `score_without`.
_Unmeasured = Callable[..., Cause]


class Effort(NamedTuple):
    """Bounds on the work for one node: links read per step outwards, and removals per kind of cause and round."""

    links: int = 4096
    tests: int = 32


class DerivedColumns(NamedTuple):
    """What a detector's optional `derived_columns(graph, node)` gives: columns that it computes for one node.

    Attributes:
        names, values, typical: C names, the node's (C,) values, and those of a typical normal node.
        raw_scores: turns (K, C) values in place of the node's own into its (K,) uncalibrated scores.
    """

    names: list[str]
    values: Tensor
    typical: Tensor
    raw_scores: Callable[[Tensor], Tensor]


class Model(Protocol):
    """What explanations use of a fitted `Detector`."""

    device: torch.device
    calibration_: Any

    @property
    def hops(self) -> float: ...

    @property
    def reads_labels(self) -> bool: ...

    def prepare(self, graph: Graph) -> Graph: ...

    def score(self, graph: Graph, *, rows: Tensor) -> Tensor: ...

    def score_prepared(self, graph: Graph, nodes: Tensor) -> Tensor: ...

    def is_held_out(self, graph: Graph, rows: Tensor) -> Tensor: ...

    def flags_for(self, graph: Graph, scores: Tensor, rows: Tensor) -> Tensor: ...


class Explainer:
    """Explains nodes of one graph. Passing the model's `scores` for it saves scoring each node."""

    @default_modes()
    def __init__(self, model: Model, graph: Graph, scores: Tensor | None = None, effort: Effort | None = None) -> None:
        self.model, self.graph, self.scores = model, model.prepare(graph), scores
        self._given = graph
        links, self.tests = effort or Effort()
        # Relations multiply the causes to test, the passes in each test, and the columns that a model derives.
        excess = max(1, len(self.graph.relations) / _MANY_RELATIONS) ** 3
        excess *= max(1, self.graph.num_features / _MANY_FEATURES)
        self.links = min(links, max(_LEAST_LINKS, int(links / excess)))
        self.typical, self.spread = typical_values(self.graph, self.graph.y if model.reads_labels else graph.y)
        self.in_log_odds = model.calibration_ is not None

    @default_modes()
    def explain(self, row: int) -> Explanation:
        node = torch.tensor([row], device=self.graph.device)
        explainer = self if self.model.is_held_out(self._given, node) else self._with_all_labels
        return explainer._explain(row, node)

    @cached_property
    def _with_all_labels(self) -> "Explainer":
        other = copy.copy(self)
        other.graph = self.graph.with_labels(self._given.y)
        return other

    def _explain(self, row: int, node: Tensor) -> Explanation:
        score = self.model.score(self._given, rows=node)[0] if self.scores is None else self.scores[row].double()
        subgraph = EditableSubgraph(self.graph, row, self.model.hops, self.links)
        # Copies would share the context of a model that reads the whole graph.
        trials = _Trials(self, subgraph, together=not (math.isinf(self.model.hops) and subgraph.complete))
        candidates = self._candidates(subgraph, row)
        effects = single_effects(candidates, trials.effects, self.tests)
        (effect_of_links,) = trials.effects([Removal("relation", candidates["relation"])])
        level = self.level_of(score.cpu())
        found = [(self._cause(subgraph, row, *key), effect) for key, effect in effects.items() if effect]
        causes = [
            make(effect=effect, score_without=self._score_of(level - effect))
            for make, effect in sorted(found + self._derived(subgraph, trials.noise), key=lambda pair: -pair[1])
        ]
        return Explanation(
            node_id=str(self.graph.ids_of(node)[0]),
            score=float(score),
            flagged=bool(self.model.flags_for(self._given, score[None], node)),
            score_without_links=self._score_of(level - effect_of_links),
            unit="log-odds" if self.in_log_odds else "score",
            causes=tuple(causes),
            local_score=self._score_of(trials.unchanged),
            exact=subgraph.complete and bool((trials.unchanged - level).abs() <= _SAME * self.magnitude_of(level)),
            crowded=subgraph.crowded,
        )

    def level_of(self, scores: Tensor) -> Tensor:
        """Scores on a scale that does not saturate."""
        return scores.logit(eps=1e-15) if self.in_log_odds else scores

    def magnitude_of(self, level: Tensor) -> Tensor:
        return level.abs() + self.in_log_odds

    def _score_of(self, level: Tensor) -> float:
        return float(level.sigmoid() if self.in_log_odds else level)

    def _candidates(self, subgraph: EditableSubgraph, row: int) -> dict[str, Tensor]:
        """Ordered so that causes which probably act alike are tested together, and do not cancel."""
        x, graph = subgraph.rows.x[subgraph.centre], self.graph
        features = _differing(x, self.typical)
        deviation = ((x - self.typical) / self.spread)[features].nan_to_num(math.inf)
        neighbours = subgraph.removable.any(0).nonzero()[:, 0]
        labels = torch.zeros_like(neighbours) if graph.y is None else graph.y[subgraph.nodes[neighbours]]
        linked = torch.stack([relation.degree[row] > 0 for relation in graph.relations.values()])
        return {
            "feature": features[deviation.argsort(stable=True)],
            "relation": linked.nonzero()[:, 0],
            "neighbour": neighbours[labels.argsort(stable=True)],
        }

    def _cause(self, subgraph: EditableSubgraph, row: int, kind: str, member: int) -> _Unmeasured:
        graph, names = self.graph, list(self.graph.relations)
        if kind == "feature":
            own = subgraph.rows.x[subgraph.centre]
            value, typical = (readable(graph, member, float(x[member])) for x in (own, self.typical))
            return partial(FeatureCause, feature_name(graph, member), value=value, typical=typical)
        if kind == "relation":
            relation = graph.relations[names[member]]
            others = relation.neighbours(row)
            known = 0 if graph.y is None else int((graph.y[others] == 1).sum())
            counts = {"neighbours": len(others), "known_anomalies": known}
            return partial(RelationCause, names[member], shared_key=relation.shared_key, **counts)
        other = subgraph.nodes[member]
        label = None if graph.y is None or graph.y[other] < 0 else int(graph.y[other])
        via = tuple(name for name, linked in zip(names, subgraph.removable[:, member], strict=True) if linked)
        return partial(NeighbourCause, str(graph.ids_of(other[None])[0]), row=int(other), relations=via, label=label)

    @torch.no_grad()
    def _derived(self, subgraph: EditableSubgraph, noise: Tensor) -> list[tuple[_Unmeasured, float]]:
        """The effects of columns that the model computes. Each is made typical, and the others stay as they are."""
        model: Any = self.model
        if not hasattr(model, "derived_columns"):
            return []
        graph, centre = subgraph.copies([subgraph.no_removal], self.typical)
        if (columns := model.derived_columns(graph.to(model.device), centre.to(model.device))) is None:
            return []
        names, values, typical, raw_scores = columns

        def effects(removals: Sequence[Removal]) -> list[float]:
            rows = values.repeat(1 + len(removals), 1)
            for row, (_, members) in zip(rows[1:], removals, strict=True):
                row[members] = typical[members]
            raw = raw_scores(rows).double().cpu()
            levels = self.level_of(model.calibration_(raw) if self.in_log_odds else raw)
            return _beyond(levels[0] - levels[1:], noise)

        found = single_effects({"feature": _differing(values, typical)}, effects, self.tests)
        own, usual = ([*map(as_number, each.tolist())] for each in (values, typical))
        return [
            (partial(FeatureCause, names[at], value=own[at], typical=usual[at]), effect)
            for (_, at), effect in found.items()
            if effect
        ]


class _Trials:
    """Scores variants of one subgraph, as disjoint copies in one graph if the model treats copies alike."""

    def __init__(self, explainer: Explainer, subgraph: EditableSubgraph, together: bool) -> None:
        self.explainer, self.subgraph = explainer, subgraph
        room = min(_VALUES_AT_ONCE // subgraph.size, _NODE_RELATIONS_AT_ONCE // subgraph.removable.numel())
        self.at_once = max(1, room) if together else 1
        # A model that samples while it scores gives copies different scores. One at a time, its draws repeat.
        twins = self._levels([subgraph.no_removal] * min(self.at_once, 3))
        self.unchanged = twins[0]
        self.noise = _ROUNDING * explainer.magnitude_of(self.unchanged)
        if (twins - self.unchanged).abs().max() > self.noise:
            self.at_once = 1
            self.unchanged = self._levels([subgraph.no_removal])[0]

    def effects(self, removals: Sequence[Removal]) -> list[float]:
        batches = [removals[first : first + self.at_once] for first in range(0, len(removals), self.at_once)]
        return _beyond(self.unchanged - torch.cat([self._levels(batch) for batch in batches]), self.noise)

    def _levels(self, removals: Sequence[Removal]) -> Tensor:
        scores = self.explainer.model.score_prepared(*self.subgraph.copies(removals, self.explainer.typical))
        return self.explainer.level_of(scores.cpu())


def _differing(values: Tensor, typical: Tensor) -> Tensor:
    return (~values.isclose(typical, rtol=0, atol=0, equal_nan=True)).nonzero()[:, 0]


def _beyond(effects: Tensor, noise: Tensor) -> list[float]:
    return effects.where(effects.abs() > noise, 0).tolist()
