import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from gadkit.graph import mapped
from gadkit.hooks import registry
from gadkit.ops.backend import cpu_backends

settings.register_profile(
    "quick",
    max_examples=20,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

GPU = [pytest.param("cuda", marks=pytest.mark.gpu)] if torch.cuda.is_available() else []


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def data(pytestconfig):
    """The folder of public graphs."""
    if not os.environ.get("GADKIT_TEST_DATA"):
        pytest.skip("GADKIT_TEST_DATA is not set")
    # A test may have changed the working folder already.
    return (pytestconfig.invocation_params.dir / os.environ["GADKIT_TEST_DATA"]).resolve()


@pytest.fixture
def scratch_registry():
    """Forgets whatever the test registers."""
    yield registry()
    registry.cache_clear()


@pytest.fixture(params=["cpu", *GPU])
def device(request):
    return request.param


@pytest.fixture(params=[*cpu_backends(), *GPU])
def backend(request, monkeypatch):
    """Selects each back end that runs here in turn, and gives the device for its tensors."""
    if request.param == "cuda":
        return "cuda"
    monkeypatch.setenv("GADKIT_CPU_BACKEND", request.param)
    return "cpu"


@pytest.fixture
def tiny_windows(monkeypatch):
    """Small stores are then mapped and read in many parts, as large ones are."""
    monkeypatch.setattr(mapped, "WINDOW_BYTES", 2048)
    monkeypatch.setattr(mapped, "_LARGEST_PAGE", 512)
    monkeypatch.setattr(mapped, "_SEGMENT_BYTES", 1 << 16)
