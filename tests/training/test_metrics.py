import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score

from gadkit.training.decision import Calibration, budget_threshold
from gadkit.training.metrics import Ranking, evaluate


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 1)), max_size=40))
def test_against_scikit_learn_with_ties(pairs):
    scores, labels = torch.tensor([*pairs, (3, 0), (4, 1)]).T
    ranking = Ranking(scores.double(), labels)
    macro_f1s = [f1_score(labels, scores > cut, average="macro") for cut in scores.unique()[:-1]]
    metrics = evaluate(scores.double(), labels, ranking.best_threshold())
    assert metrics["auroc"] == pytest.approx(roc_auc_score(labels, scores))
    assert metrics["auprc"] == pytest.approx(average_precision_score(labels, scores))
    assert metrics["macro_f1"] == pytest.approx(max(macro_f1s))


def test_recall_at_k_shares_out_a_tie():
    # K is 2: the top anomaly, and one of three tied nodes of which one is an anomaly.
    ranking = Ranking(torch.tensor([9.0, 5, 5, 5, 1]), torch.tensor([1, 0, 1, 0, 0]))
    assert float(ranking.recall_at_k()) == pytest.approx((1 + 1 / 3) / 2)


def test_unknown_labels_are_left_out_and_one_class_has_no_metrics():
    scores = torch.tensor([0.9, 0.8, 0.1])
    metrics = evaluate(scores, torch.tensor([-1, 1, 0]), 0.5)
    assert [metrics[name] for name in ("auroc", "auprc", "recall_at_k", "macro_f1")] == [1, 1, 1, 1]
    assert evaluate(scores, torch.tensor([-1, 0, 0]), 0.5) is None


def test_intervals_on_two_anomalies_span_both():
    # One anomaly is above all normal nodes and the other below, and a resample may hold either twice.
    metrics = evaluate(torch.arange(100.0), torch.tensor([1, *[0] * 98, 1]), 98.5)
    assert (metrics["auroc"], metrics["auroc_interval"], metrics["recall_at_k_interval"]) == (0.5, [0, 1], [0, 1])


@pytest.mark.parametrize("anomalies", [30, 900], ids=["exact", "merged steps"])
def test_intervals_are_those_of_resampling_the_nodes(anomalies, device):
    random, labels = np.random.default_rng(0), np.arange(3 * anomalies) < anomalies
    scores = (random.normal(size=len(labels)) + labels).round(3)

    def measured():
        drawn = np.concatenate([random.choice(each, len(each)) for each in (scores[labels], scores[~labels])])
        found = roc_auc_score(labels, drawn), average_precision_score(labels, drawn)
        return *found, labels[np.argsort(-drawn)[:anomalies]].mean(), f1_score(labels, drawn > 0.7, average="macro")

    given = torch.from_numpy(scores).to(device), torch.from_numpy(labels).long().to(device), 0.7
    metrics, right = evaluate(*given), np.quantile([measured() for _ in range(300)], [0.025, 0.975], axis=0).T
    for name, (low, high) in zip(("auroc", "auprc", "recall_at_k", "macro_f1"), right, strict=True):
        assert metrics[f"{name}_interval"] == pytest.approx([low, high], abs=0.15 * (high - low))
    assert metrics == evaluate(*given) != evaluate(*given, seed=1)


def test_calibration_recovers_the_true_odds():
    raw = torch.randn(20_000) * 100 + 500
    calibration = Calibration.fit(raw, torch.bernoulli(torch.sigmoid(0.02 * raw - 12)))
    assert (calibration.slope, calibration.intercept) == pytest.approx((0.02, -12), rel=0.05)


@pytest.mark.parametrize("labels", [[0, 0, 0, 1, 1], [1, 1, 0, 0, 0]])
def test_calibration_keeps_the_order_however_extreme(labels):
    calibration = Calibration.fit(torch.arange(5.0), torch.tensor(labels))
    probabilities = calibration(torch.tensor([-1e6, -100, 0, 1, 100, 101, 1e6]))
    assert (probabilities.diff() > 0).all()
    assert 0 < probabilities.min() < probabilities.max() < 1


@pytest.mark.parametrize(("budget", "flagged"), [(1, 1), (2, 1), (3, 3), (9, 4)])
def test_a_budget_is_never_exceeded(budget, flagged):
    scores = np.array([1.0, 2, 2, 3])
    assert (scores > budget_threshold(torch.from_numpy(scores), budget)).sum() == flagged
