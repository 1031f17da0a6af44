import sys

import numpy as np
import pytest

import ctsdk
from commands import run
from ctsdk.chest.example import example_radiographs
from ctsdk.interfaces.registry import registry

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
FAULTY = """
import numpy as np
import ctsdk

class Operator(ctsdk.Operator):
    def _forward(self, volume, out):
        if self.how == "returned":
            return np.zeros(out.shape)
        out[:] = {"nan": np.nan, "shape": np.zeros((2, 3, 999))}.get(self.how, 0)

    def _add_adjoint(self, projections, out):
        out += np.nan

class How(ctsdk.Options):
    how: str = "nan"

class Faulty:
    name = "faulty"
    options: How

class Projector(Faulty, ctsdk.Projector):
    def operator(self, grid, views, device):
        operator = Operator(grid, views)
        operator.how = self.options.how
        return None if operator.how == "none" else operator

def wrong(plugin, shape):
    return np.full(shape, np.nan, "f4") if plugin.options.how == "nan" else np.zeros((2, 2), "f4")

class Reconstructor(Faulty, ctsdk.Reconstructor):
    def reconstruct(self, scan, operator, start=None):
        return wrong(self, operator.grid.shape)

class Generator(Faulty, ctsdk.Generator):
    def generate(self, pa, lateral, samples=1, seed=0):
        return wrong(self, (samples, 128, 128, 128))

class Tokenizer(Faulty, ctsdk.Tokenizer):
    def encode(self, batch):
        return batch if self.options.how == "floats" else batch.astype(int)

    def decode(self, tokens):
        return wrong(self, tokens.shape)

for kind in "projector", "reconstructor", "generator", "tokenizer":
    globals()[f"ctsdk_{kind}s"] = ctsdk.hookimpl(lambda found=globals()[kind.title()]: [found])
"""
PACKAGES = {
    "first": FIRST.replace("NAME", "first"),
    "clash": FIRST.replace("NAME", "pulp"),
    "broken": "import a_missing_library",
    "misspelt": FIRST.replace("ctsdk_selectors", "ctsdk_selector"),
    "unmarked": FIRST.replace("@ctsdk.hookimpl", ""),
    "empty": "",
    "late": FIRST.replace("return [First]", "import another_missing_library"),
    "unfinished": FIRST.replace("NAME", "half").replace("def select", "def choose"),
    "faulty": FAULTY,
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


def test_failures_are_listed_and_stop_nothing_else():
    listed = {plugin["name"]: plugin for plugin in run("plugins --json").json["plugins"]}
    for name in "cpu", "art", "pulp", "uniform", "circle", "first", "vqgan", "gpt", "unet":
        assert listed[name]["available"] and listed[name]["reason"] is None
    causes = {
        "broken": "a_missing_library",
        "misspelt": "no hook 'ctsdk_selector'. Did you mean 'ctsdk_selectors'",
        "unmarked": "lacks the decorator",
        "empty": "has no hook",
        "ctsdk_unfinished": "'half' lacks the method select",
        "ctsdk_late": "another",
        "ctsdk_clash": "'pulp' of the selector in ctsdk_clash is taken",
    }
    for name, cause in causes.items():
        assert not listed[name]["available"] and cause in listed[name]["reason"]
    assert "spacing" in listed["pulp"]["options"]
    assert "first.step=1" in run("plugins").stdout
    with pytest.warns(ctsdk.CtsdkWarning, match="ctsdk_clash is taken by the one in ctsdk_pulp"):
        ctsdk.create_plugin("selector", "pulp")


def test_a_strangers_selector_gets_its_options_and_is_checked(gear, scanner):
    def select(**options):
        return ctsdk.select(gear, 3, selector="first", scanner=scanner, defect_size=6, options=options, predict=False)

    assert sorted(select(**{"first.step": "2"}).indices) == [0, 2, 4]
    refusals = {"first.stride": "unknown key", "pulp.gap": "that this job uses", "first.step": "'first' is faulty"}
    for key, cause in refusals.items():
        with pytest.raises(ctsdk.CtsdkError, match=cause):
            select(**{key: 0})


def test_an_unknown_name_or_device_lists_what_there_is(plan, gear):
    with pytest.raises(ctsdk.CtsdkError, match=r"Did you mean 'circle'.*broken failed to load"):
        ctsdk.create_plugin("selector", "cirle")
    with pytest.raises(ctsdk.CtsdkError, match="runs on cpu"):
        ctsdk.projector(gear.grid, plan.views, "cpu", device="cuda")


@pytest.mark.parametrize(
    ("kind", "how"),
    [("projector", how) for how in ("nan", "shape", "returned", "none", "adjoint")]
    + [(kind, how) for kind in ("reconstructor", "generator", "tokenizer") for how in ("nan", "shape")]
    + [("tokenizer", "floats")],
)
def test_a_faulty_result_names_its_plugin(kind, how):
    views, options = ctsdk.testing.free_poses(2, 0, 90, 2, (6, 7)), {"faulty.how": how}
    scan = ctsdk.Scan(np.ones(views.shape, "f4"), views, grid=ctsdk.Grid((4, 5, 6)))
    uses = {
        "projector": lambda: ctsdk.reconstruct(scan, projector="faulty", options=options),
        "reconstructor": lambda: ctsdk.reconstruct(scan, "faulty", options=options),
        "generator": lambda: ctsdk.generate(example_radiographs()[0], generator="faulty", options=options),
        "tokenizer": lambda: ctsdk.create_plugin(kind, "faulty", options).round_trip(np.ones((1, 4, 4))),
    }
    with pytest.raises(ctsdk.CtsdkError, match=f"The {kind} '?faulty"):
        uses[kind]()
