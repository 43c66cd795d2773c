from importlib.metadata import EntryPoint
from types import SimpleNamespace

import pytest

import gadkit
from gadkit import InputError, hookimpl, parts
from gadkit.hooks import Registry, discovery

PLUGINS = {
    "sound": "@hookimpl\ndef gadkit_filters(): return {'mine': GCN}",
    "rival": "@hookimpl\ndef gadkit_filters(): return {'mine': GCN, 'other': GCN}",
    "unimportable": "import no_such_dependency",
    "misspelt": "@hookimpl\ndef gadkit_filter(): return {}",
    "undecorated": "def gadkit_filters(): return {}",
    "miscast": "@hookimpl\ndef gadkit_losses(): return {'wrong': GCN}",
    "raising": "@hookimpl\ndef gadkit_filters(): raise KeyError('oops')",
}


@pytest.fixture
def installed(tmp_path, monkeypatch):
    def install(*names):
        for name in names:
            imports = "from gadkit import hookimpl\nfrom gadkit.parts import GCN\n"
            (tmp_path / f"plugin_{name}.py").write_text(imports + PLUGINS[name])
        monkeypatch.syspath_prepend(tmp_path)
        points = [EntryPoint(name, f"plugin_{name}", "gadkit") for name in names]
        monkeypatch.setattr(discovery, "entry_points", lambda group: points)
        registry = Registry()
        registry.load_installed()
        return registry

    return install


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ("unimportable", "no_such_dependency"),
        ("misspelt", "Did you mean 'gadkit_filters'"),
        ("undecorated", "needs the decorator"),
        ("miscast", "subclass of Loss"),
        ("raising", "oops"),
    ],
)
def test_a_broken_plugin_is_reported_and_the_rest_work(installed, broken, cause):
    registry = installed(broken, "sound")
    assert registry.get("filter", "mine") is parts.GCN
    with pytest.raises(InputError, match=f"plugin_{broken} failed to load.*{cause}"):
        registry.get("filter", "theirs")


@pytest.mark.parametrize("order", [("sound", "rival"), ("rival", "sound")])
def test_load_order_never_settles_a_duplicate(installed, order):
    registry = installed(*order)
    assert registry.get("filter", "other") is parts.GCN
    with pytest.raises(InputError, match=r"offered by both plugin_.*Uninstall one"):
        registry.get("filter", "mine")


def test_a_plugin_may_be_any_object():
    registry = Registry()
    registry.add_plugin(SimpleNamespace(gadkit_losses=hookimpl(lambda: {"soft": parts.Focal})), "notebook")
    assert registry.entries() == [("loss", "soft", parts.Focal, "notebook")]


def test_registering_in_a_notebook(scratch_registry):
    for part in (parts.GCN, parts.Chebyshev):
        gadkit.register("draft", part)
        assert scratch_registry.get("filter", "draft") is part
    with pytest.raises(InputError, match=r"taken by gadkit\.parts"):
        gadkit.register("gcn", parts.Chebyshev)
    with pytest.raises(InputError, match="subclass"):
        gadkit.register("draft", dict)
