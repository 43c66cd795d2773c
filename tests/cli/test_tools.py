"""The commands that need no data."""

import runpy
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from typer.testing import CliRunner

import gadkit
from gadkit.cli import app
from gadkit.errors import BackendError
from gadkit.ops import backend


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def imported_by(program):
    listed = subprocess.run([sys.executable, "-c", f"import sys\n{program}\nprint(*sys.modules)"], capture_output=True)
    assert listed.returncode == 0, listed.stderr
    return set(listed.stdout.decode().split())


def test_help_imports_nothing_heavy():
    modules = imported_by("from gadkit.cli import app; app(['fit', '--help'], standalone_mode=False)")
    assert not modules & {"torch", "numpy", "duckdb", "lightgbm", "matplotlib"}


def test_a_neural_detector_needs_neither_tables_nor_trees():
    modules = imported_by("import gadkit; gadkit.detector('bwgnn', epochs=1).fit(gadkit.graph.fraud_rings(200))")
    assert not modules & {"duckdb", "lightgbm", "matplotlib", "sklearn"}


def test_scoring_does_not_import_torchs_compiler():
    """That takes most of a second. Training has to, since `torch.optim` does."""
    model = Path(__file__).parents[1] / "models" / "v1" / "mlp.gadkit"
    program = f"import gadkit, torch; model = gadkit.load_detector({str(model)!r}); schema = model.schema_\n"
    program += "model.score(gadkit.Graph(torch.zeros(3, schema.num_features)))"
    assert "torch._dynamo" not in imported_by(program)


def test_an_error_is_a_message_and_no_traceback(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "gadkit", "fit", "absent.npz", "--out", "run"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "absent.npz" in result.stderr
    assert "Traceback" not in result.stderr


def test_info():
    output = run("info").output
    for fact in (gadkit.__version__, torch.__version__, backend.cpu_backend(), "CUDA architectures"):
        assert fact in output


def test_a_back_end_that_cannot_run_is_refused(monkeypatch):
    monkeypatch.setenv("GADKIT_CPU_BACKEND", "abacus")
    with pytest.raises(BackendError, match="choose from"):
        gadkit.ops.neighbour_sum(gadkit.graph.fraud_rings(30).relations["pays"], torch.ones(30, 1))


@pytest.mark.parametrize("torch_cuda", ["13.0", None])
def test_a_build_without_cuda_kernels_says_why(monkeypatch, torch_cuda):
    monkeypatch.setattr(torch.version, "cuda", torch_cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(backend, "extension", SimpleNamespace(**vars(backend.extension)))
    vars(backend.extension).update(cuda_version="", why_no_cuda="nvcc failed.")
    monkeypatch.setattr(backend, "cuda_problem", backend.cuda_problem.__wrapped__)
    assert "built without CUDA: nvcc failed." in run("info").output
    with pytest.raises(BackendError, match="built without CUDA: nvcc failed") as refusal:
        gadkit.detector("gcn", device="cuda:0")
    assert ("this torch is a CPU-only build" in str(refusal.value)) == (torch_cuda is None)


def test_plugins_list_shows_origins_and_settings():
    assert "filter beta-wavelets (gadkit_bwgnn)" in run("plugins", "list").output
    assert "order=2 self_loops=False" in run("plugins", "list").output


@pytest.mark.parametrize("kind", [None, "family", "encoder", "sampler", "loss"])
def test_a_new_plugin_is_short_and_passes_its_checks(kind, tmp_path, scratch_registry):
    assert run("plugins", "new", "my-idea", "--out", tmp_path, *(["--kind", kind] if kind else [])).exit_code == 0
    project = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]
    (module,) = project["entry-points"]["gadkit"].values()
    assert len((tmp_path / f"{module}.py").read_text().splitlines()) < 50
    scratch_registry.add_plugin(SimpleNamespace(**runpy.run_path(tmp_path / f"{module}.py")), module)
    runpy.run_path(tmp_path / f"test_{module}.py")["test_finds_fraud_rings"]()
    result = run("plugins", "check", "my-idea")
    assert (result.exit_code, result.output.count("passed")) == (0, len(gadkit.testing.CHECKS))


@pytest.mark.parametrize(("name", "cause"), [("../up", "lower-case"), ("bwgnn", "taken"), ("fine", "not empty")])
def test_a_new_plugin_overwrites_nothing(tmp_path, name, cause):
    (tmp_path / "pyproject.toml").write_text("mine")
    assert cause in str(run("plugins", "new", name, "--out", tmp_path).exception)
    assert (tmp_path / "pyproject.toml").read_text() == "mine"


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs Linux's huge pages")
@pytest.mark.parametrize(("given", "expected"), [(None, "1"), ("0", "0")])
def test_torch_is_asked_for_huge_pages_unless_the_user_has_chosen(monkeypatch, given, expected):
    monkeypatch.setenv("THP_MEM_ALLOC_ENABLE", given) if given else monkeypatch.delenv("THP_MEM_ALLOC_ENABLE", False)
    imported_by(f"import gadkit, os; assert os.environ['THP_MEM_ALLOC_ENABLE'] == {expected!r}")
