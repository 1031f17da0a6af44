"""A plugin object works wherever a name does, though its class is not installed."""

import numpy as np
import pytest
import torch

import ctsdk
from commands import run
from ctsdk import testing

TASK = {"scanner": ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),)), "candidates": 20, "defect_size": 14}


class Level(ctsdk.Options):
    level: float = 1
    iterations: int = 1


class Borrowed(ctsdk.Projector):
    """The CPU's operator, whose uses are counted."""

    name, made = "borrowed", 0

    def operator(self, grid, views, device):
        self.made += 1
        return ctsdk.projector(grid, views, "cpu")


class Constant(ctsdk.Reconstructor):
    name = "constant"
    options: Level
    variants = {"bright": {"level": 9}}  # noqa: RUF012

    def reconstruct(self, scan, operator, start=None):
        return torch.full(operator.grid.shape, float(self.options.level * self.options.iterations))


class First(ctsdk.Selector):
    """The first k candidates."""

    name = "first"

    def select(self, task, k, seed):
        return ctsdk.Selection(np.arange(k))


class Wary(ctsdk.Inspector):
    """Calls a pore of `level` mm at the origin of any part."""

    name = "wary"
    options: Level

    def inspect(self, examination):
        return ctsdk.Findings([ctsdk.Defect("pore", (0, 0, 0), self.options.level, 9, -1)])


class Job(ctsdk.TrainingJob):
    """Sets the only weight to the seed."""

    def __init__(self, request):
        self.model, self.steps, self.description = torch.nn.Linear(1, 1, bias=False), request.settings.steps, {}
        self.seed = request.seed

    def optimizers(self):
        return {"all": torch.optim.SGD(self.model.parameters(), 0)}

    def step(self, step, rng, updater):
        self.model.weight.data.fill_(self.seed)
        return {"loss": 0.0}

    def validate(self):
        return {}


class Even(ctsdk.Generator, ctsdk.Trainable):
    name, hu = "even", 0
    presets = {"short": ctsdk.TrainingSettings(steps=1)}  # noqa: RUF012

    def load(self, model=None, device=None):
        self.hu = 0
        if model:
            ctsdk.training.load_weights(model, layer := torch.nn.Linear(1, 1, bias=False))
            self.hu = layer.weight.item()

    def generate(self, pa, lateral, samples=1, seed=0):
        return np.full((samples, 128, 128, 128), self.hu, np.float32)

    def training(self, request):
        return Job(request)


class Rounding(ctsdk.Tokenizer):
    """Steps of 1/64."""

    name = "rounding"

    def encode(self, batch):
        return np.rint((batch + 1024.0) * 64).astype(int)

    def decode(self, tokens):
        return tokens / 64 - 1024


pytestmark = pytest.mark.filterwarnings("ignore::ctsdk.CtsdkWarning")


@pytest.fixture(scope="module")
def part():
    return ctsdk.phantom("dent-gear", voxel_size=4)


@pytest.fixture(scope="module")
def small_scan(part):
    return ctsdk.simulate(part, ctsdk.select(part, 6, selector="uniform", predict=False, **TASK))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder, hu = tmp_path_factory.mktemp("chests"), np.full((64, 64, 64), -1000.0)
    hu[:, 8:56, 2:62] = 40
    hu[8:56, 16:48, 10:28] = hu[8:56, 16:48, 36:54] = -850
    ctsdk.save(ctsdk.Volume(hu, ctsdk.Grid(hu.shape, 2.5), "HU"), folder / "scans" / "one.nii")
    return ctsdk.prepare(folder / "scans", folder / "chests.zarr")["output"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return [ctsdk.train("generator", [], folder / str(hu), plugin=Even(), seed=hu).model for hu in (40, 900)]


def test_a_projector_serves_every_step(part, small_scan):
    plugin, counts = Borrowed(), []
    plan = ctsdk.select(part, 6, selector="pulp", predict=False, projector=plugin, **TASK)
    counts.append(plugin.made)
    ctsdk.simulate(part, plan, projector=plugin)
    counts.append(plugin.made)
    volume = ctsdk.reconstruct(small_scan, projector=plugin)
    assert 0 < counts[0] < counts[1] < plugin.made
    assert ctsdk.projector(part.grid, plan.views, plugin).maker is plugin
    np.testing.assert_allclose(volume.data, ctsdk.reconstruct(small_scan, projector="cpu").data, atol=1e-6)


def test_a_reconstructor_keeps_its_options_and_takes_more(small_scan):
    plugin = Constant(level=2)
    assert ctsdk.reconstruct(small_scan, plugin).data.max() == 2
    assert ctsdk.reconstruct(small_scan, plugin, iterations=3).data.max() == 6
    assert ctsdk.reconstruct(small_scan, plugin, options={"constant.level": 5}).data.max() == 5
    assert plugin.variant("bright").options.level == 9 and plugin.variant("unknown") is plugin
    assert plugin.options == Level(level=2)


def test_a_built_in_object_gives_what_its_name_does(small_scan):
    options = {"sirt.iterations": 2}
    made = ctsdk.reconstruct(small_scan, ctsdk.create_plugin("reconstructor", "sirt", options))
    np.testing.assert_allclose(made.data, ctsdk.reconstruct(small_scan, "sirt", options=options).data, atol=1e-6)


def test_a_selector_plans_and_is_scored(part):
    plan = ctsdk.select(part, 4, selector=First(), **TASK)
    assert plan.selector == "first" and sorted(plan.indices) == [0, 1, 2, 3]
    given = [First(), ctsdk.create_plugin("selector", "circle")]
    rows = ctsdk.evaluate("selector", part, given, k=4, seeds=1, **TASK)["rows"]
    assert [row["method"] for row in rows] == ["uniform", "circle", "first", "circle, as given"]


def test_an_inspector_gives_a_verdict_and_is_scored():
    scan, model = testing.InspectorContract.case()
    found = ctsdk.inspect(scan, model, inspector=Wary(level=2), options={"wary.level": 3})
    assert found.verdict == "fail" and found.defects[0].diameter == 3
    plan = ctsdk.Plan(scan.views, np.arange(len(scan)), scan.scanner)
    means = ctsdk.evaluate("inspector", model, [Wary(), Wary(level=2)], plan=plan, scans=1)["means"]
    assert [(row["method"], row["false_call_rate"]) for row in means] == [("wary 1", 1), ("wary 2", 1)]


def test_a_generator_is_trained_and_keeps_the_model_that_it_loaded(models):
    pa, plugin = ctsdk.chest.example_radiographs()[0], Even()
    assert ctsdk.training.describe(models[0])["plugin"] == "even"
    assert ctsdk.generate(pa, generator=Even(), model=models[0]).volume.data.max() == 40
    plugin.load(models[1])
    assert ctsdk.generate(pa, generator=plugin).volume.data.max() == 900


def test_the_models_of_a_generator_are_scored_side_by_side(dataset, models):
    means = ctsdk.evaluate("generator", dataset, Even(), models=models)["means"]
    errors = {row["method"]: row["mean_error"] for row in means}
    assert list(errors) == ["even, model 1", "even, model 2"]
    assert errors["even, model 1"] < errors["even, model 2"]


def test_a_tokenizer_is_scored(dataset):
    (mean,) = ctsdk.evaluate("tokenizer", dataset, Rounding())["means"]
    assert mean["method"] == "rounding" and mean["ct_psnr"] > 80


def test_an_object_of_another_kind_is_refused(small_scan):
    with pytest.raises(ctsdk.CtsdkError, match=r"ctsdk\.Reconstructor"):
        ctsdk.reconstruct(small_scan, First())


@pytest.mark.parametrize(
    ("keywords", "flags", "keyword", "flag"),
    [
        ({"defect_size": 0}, "--defect-size 0", "`defect_size`", "--defect-size is"),
        ({"roi": "900,0,0,1"}, "--roi 900,0,0,1", "`roi` 900", "--roi 900"),
        ({"options": {"other.key": 1}}, "--set other.key=1", "`options` other", "--set other"),
    ],
)
def test_python_names_the_keyword_and_the_cli_the_flag(part, tmp_path, monkeypatch, keywords, flags, keyword, flag):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ctsdk.CtsdkError) as raised:
        ctsdk.select(part, 4, **{"defect_size": 14} | keywords)
    assert keyword in str(raised.value) and "--" not in str(raised.value)
    ctsdk.save(part, "gear.zarr")
    printed = run(f"select --object gear.zarr -k 4 --defect-size 14 {flags}", ok=False).stderr
    assert flag in printed and keyword not in printed


class TestSelectorObject(testing.SelectorContract):
    name = First()


class TestTokenizerObject(testing.TokenizerContract):
    name = Rounding()
