"""Each check is shown a detector with the very fault that it looks for."""

import itertools

import pytest
import torch

import gadkit
from gadkit.testing import CHECKS, CheckFailed, check_plugin, maker_for
from gadkit.training import Detector


class Sound(Detector):
    """Scores by distance from a learned centre."""

    hops = 0

    def learn(self, graph, validation, rounds):
        self.centre = graph.x[:, 0].nanmedian()
        return 1

    def raw_scores(self, graph, nodes):
        return (graph.x[nodes, 0] - self.centre).abs().nan_to_num()

    def export(self):
        return {}, {"centre": self.centre[None]}

    def restore(self, description, tensors):
        self.centre = tensors["centre"][0]


class Constant(Sound):
    def raw_scores(self, graph, nodes):
        return torch.zeros(len(nodes))


class Unseeded(Sound):
    calls = itertools.count()

    def learn(self, graph, validation, rounds):
        self.centre = torch.tensor(float(next(self.calls)) * 50)
        return 1


class ReadsOwnLabel(Sound):
    reads_labels = True

    def raw_scores(self, graph, nodes):
        return super().raw_scores(graph, nodes) + graph.labels[nodes]


class PeeksAtTestLabels(Sound):
    def fit(self, graph, split=None):
        super().fit(graph, split).centre += graph.y.sum()
        return self


class Forgetful(Sound):
    def restore(self, description, tensors):
        self.centre = torch.tensor(0.0)


class Transductive(Sound):
    def learn(self, graph, validation, rounds):
        self.table = graph.x[:, 0]
        return 1

    def raw_scores(self, graph, nodes):
        return self.table[nodes]


class CentresTheBatch(Sound):
    def raw_scores(self, graph, nodes):
        return graph.x[nodes, 0] - graph.x[nodes, 0].mean()


class DividesByDegree(Sound):
    def raw_scores(self, graph, nodes):
        return super().raw_scores(graph, nodes) / sum(relation.degree for relation in graph.relations.values())[nodes]


class Scribbler(Sound):
    def learn(self, graph, validation, rounds):
        graph.relations["refers"].degree.add_(1)
        return super().learn(graph, validation, rounds)


class ChokesOnGaps(Sound):
    def raw_scores(self, graph, nodes):
        return graph.x[nodes].sum(1)


class FirstRelationOnly(Sound):
    def score(self, graph):
        return super().score(graph) * next(iter(graph.relations.values())).degree


class Quadratic(Sound):
    def raw_scores(self, graph, nodes):
        return (graph.x @ graph.x.T).mean(1)[nodes]


FAULTS = [
    ("shapes", Constant, "same score"),
    ("determinism", Unseeded, "same seed"),
    ("no_label_leak", ReadsOwnLabel, "own label"),
    ("no_label_leak", PeeksAtTestLabels, "test labels"),
    ("save_and_load", Forgetful, "Saving and loading"),
    ("unseen_nodes", Transductive, "out of bounds"),
    ("any_subset", CentresTheBatch, "three nodes alone"),
    ("isolated_nodes", DividesByDegree, "not finite"),
    ("untouched_inputs", Scribbler, "degrees changed"),
    ("awkward_features", ChokesOnGaps, "not finite"),
    ("edge_spelling", FirstRelationOnly, "edges differently"),
    ("memory_growth", Quadratic, "times the memory"),
]


def test_every_check_has_a_fault():
    assert {check for check, _, _ in FAULTS} == set(CHECKS)


def test_a_sound_detector_passes(scratch_registry):
    gadkit.register("sound", Sound)
    assert [error for _, error in gadkit.testing.run_checks("sound")] == [None] * len(CHECKS)


@pytest.mark.parametrize(("check", "faulty", "cause"), FAULTS)
def test_a_fault_is_caught(scratch_registry, check, faulty, cause):
    gadkit.register("faulty", faulty)
    with pytest.raises(Exception, match=cause):
        CHECKS[check](maker_for("faulty"))


def test_check_plugin_lists_the_failures(scratch_registry):
    gadkit.register("faulty", Forgetful)
    with pytest.raises(CheckFailed, match=r"fails 1 of 11 checks:\n  save_and_load"):
        check_plugin("faulty")


def test_a_part_is_checked_inside_a_plain_recipe():
    assert maker_for("chebyshev", order=3)().choices == {"filter": {"name": "chebyshev", "order": 3}}
    assert maker_for("prototype")().choices == {"extra_losses": {"name": "prototype"}}
