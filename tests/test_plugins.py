import sys

import pytest

import ctsdk
from ctsdk.registry import registry

FIRST = """
import numpy as np
import ctsdk

class FirstOptions(ctsdk.Options):
    step: int = 1

class First(ctsdk.Selector):
    name = "NAME"
    options: FirstOptions

    def select(self, task, k, seed):
        return ctsdk.Selection(np.arange(k) * self.options.step)

@ctsdk.hookimpl
def ctsdk_selectors():
    return [First]
"""
PACKAGES = {
    "first": FIRST.replace("NAME", "first"),
    "clash": FIRST.replace("NAME", "pulp"),
    "broken": "import a_missing_library",
    "misspelt": FIRST.replace("ctsdk_selectors", "ctsdk_selector"),
    "late": FIRST.replace("return [First]", "import another_missing_library"),
}


@pytest.fixture(autouse=True)
def strangers(tmp_path, monkeypatch):
    """Packages as pip would leave them."""
    (record := tmp_path / "strangers-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: strangers\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[ctsdk]\n" + "".join(f"{name} = ctsdk_{name}\n" for name in PACKAGES))
    for name, source in PACKAGES.items():
        (tmp_path / f"ctsdk_{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    registry.cache_clear()
    yield
    registry.cache_clear()
    for name in PACKAGES:
        sys.modules.pop(f"ctsdk_{name}", None)


def test_failures_are_listed_and_stop_nothing_else(cli, tmp_path):
    listed = {plugin["name"]: plugin for plugin in cli("plugins", "--json", PYTHONPATH=str(tmp_path)).json["plugins"]}
    for name in "cpu", "art", "pulp", "uniform", "circle", "first", "vqgan", "gpt", "unet":
        assert listed[name]["available"] and listed[name]["reason"] is None
    causes = {
        "broken": "a_missing_library",
        "misspelt": "ctsdk_selector",
        "ctsdk_late": "another",
        "ctsdk_clash": "taken",
    }
    for name, cause in causes.items():
        assert not listed[name]["available"] and cause in listed[name]["reason"]
    assert "spacing" in listed["pulp"]["options"]


def test_a_strangers_selector_gets_its_options_and_is_checked(gear, scanner):
    def select(**options):
        return ctsdk.select(gear, 3, selector="first", scanner=scanner, defect_size=6, options=options)

    assert select(**{"first.step": "2"}).indices.tolist() == [0, 2, 4]
    refusals = {"first.stride": "unknown key", "pulp.gap": "that this job uses", "first.step": "'first' is faulty"}
    for key, cause in refusals.items():
        with pytest.raises(ctsdk.CtsdkError, match=cause):
            select(**{key: 0})


def test_an_unknown_name_or_device_lists_what_there_is(plan, gear):
    with pytest.raises(ctsdk.CtsdkError, match=r"Did you mean 'circle'.*broken failed to load"):
        ctsdk.create_plugin("selector", "cirle")
    with pytest.raises(ctsdk.CtsdkError, match="runs on cpu"):
        ctsdk.projector(gear.grid, plan.views, "cpu", device="cuda")
