"""Results do not depend on the caller's torch modes, on other threads, or on a fork."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import torch
from threads import on_threads
from torch.nn.attention import SDPBackend, sdpa_kernel

import gadkit
from gadkit.graph import fraud_rings
from gadkit.hooks import registry
from gadkit.torch_state import default_modes


@contextmanager
def setting(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


@contextmanager
def matmul_precision():
    with setting(torch.set_float32_matmul_precision, "medium", "highest"):
        yield
    for owner in precision_owners():
        owner.fp32_precision = "none"


def precision_owners():
    backends = torch.backends
    return [backends.cuda.matmul, backends.mkldnn.matmul] if hasattr(backends, "fp32_precision") else []


MODES = {
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "float64": lambda: setting(torch.set_default_dtype, torch.float64, torch.float32),
    "device": lambda: setting(torch.set_default_device, "meta", None),
    "deterministic": lambda: setting(torch.set_deterministic_debug_mode, 2, 0),
    "matmul": matmul_precision,
    "denormals": lambda: setting(torch.set_flush_denormal, True, False),
    "anomaly": lambda: torch.autograd.set_detect_anomaly(True),
    "mkldnn": lambda: setting(lambda on: setattr(torch.backends.mkldnn, "enabled", on), False, True),
    "attention": lambda: sdpa_kernel(SDPBackend.MATH),
    "numpy": lambda: np.errstate(all="raise"),
}


def state():
    return (
        (torch.is_autocast_enabled("cpu"), torch.is_grad_enabled(), torch.is_inference_mode_enabled()),
        (torch.get_default_dtype(), torch.empty(0).device, torch.are_deterministic_algorithms_enabled()),
        (torch.get_float32_matmul_precision(), sys.float_info.min / 2 == 0, torch.is_anomaly_enabled()),
        (torch.backends.mkldnn.enabled, torch.backends.cuda.flash_sdp_enabled(), np.geterr()),
    )


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_is_lifted_and_given_back(mode):
    usual = state()
    with MODES[mode]():
        callers = state()
        with pytest.raises(KeyError), default_modes():
            inside = state()
            raise KeyError
        assert state() == callers != usual == inside


@pytest.mark.skipif(not precision_owners(), reason="this torch has one setting for all back ends")
def test_a_precision_that_is_inherited_stays_inherited():
    with setting(lambda value: setattr(torch.backends, "fp32_precision", value), "tf32", "none"):
        with default_modes():
            assert {owner.fp32_precision for owner in precision_owners()} == {"ieee"}
        assert {owner.fp32_precision for owner in precision_owners()} == {"tf32"}
    assert {owner.fp32_precision for owner in precision_owners()} == {"none"}


def brief(name, **settings):
    model = gadkit.detector(name, **settings)
    return model.copy(**model.brief)


@pytest.mark.parametrize("name", registry().names("detector"))
def test_no_mode_changes_any_result(name, device, tmp_path):
    def results():
        graph = fraud_rings(120, fraud_share=0.2)
        model = brief(name, device=device).fit(graph)
        found = [model.evaluate(graph), model.score(graph).tolist(), model.predict(graph, nodes=[3]).tolist()]
        (model.refit(graph) if model.calibration_ else model).save(tmp_path / "model")
        model = gadkit.load_detector(tmp_path / "model", device)
        if isinstance(model, gadkit.training.RecipeDetector):
            found.append(model.outputs(graph)["h"].tolist())
        return [*found, model.score(graph).tolist(), model.explain(graph, "acct-003").to_json()]

    with ExitStack() as modes:
        for mode in MODES.values():
            modes.enter_context(mode())
        callers, under_modes = state(), results()
        assert state() == callers
    assert under_modes == results()


@pytest.mark.parametrize("name", ["bwgnn", "auto"])
def test_threads_get_the_bits_of_one_thread(name):
    graph, random_state = fraud_rings(300, fraud_share=0.2), torch.get_rng_state()

    def scores(seed):
        return brief(name, seed=seed % 2).fit(graph).score(graph).tolist()

    expected = [scores(0), scores(1)] * 2
    with MODES["float64"](), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scores, range(4))) == expected
        assert torch.get_default_dtype() == torch.float64
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("name", ["bwgnn", "auto"])
def test_a_forked_child_scores_after_its_parent_used_threads(name):
    graph, processes = fraud_rings(3000), multiprocessing.get_context("fork")
    receiver, sender = processes.Pipe(duplex=False)
    with on_threads(2):
        model = brief(name, **{"effort": "quick"} if name == "auto" else {}).fit(graph)
        expected = model.score(graph).tolist()
        child = processes.Process(target=lambda: sender.send(model.score(graph).tolist()))
        child.start()
        try:
            assert receiver.poll(60), "the child hangs"
            assert receiver.recv() == pytest.approx(expected, rel=1e-5)
        finally:
            child.kill()
            child.join()
