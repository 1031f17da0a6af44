import csv
import json
import signal
import subprocess
import sys

import pytest
import torch
from typer.testing import CliRunner

import ctsdk
from ctsdk.interfaces.registry import registry
from ctsdk.training.updater import Optimizers
from ctsdk_cli import training
from training import toy


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setitem(registry().classes("generator"), "toy", toy.Toy)
    path = tmp_path / "Jane Doe.txt"
    path.write_text("3")
    return path


def train(data, name="model", seed=0, resume=False, force=False, **settings):
    options = {f"toy.{key}": value for key, value in settings.items()}
    folder = data.parent / name
    return ctsdk.train("generator", data, folder, plugin="toy", options=options, seed=seed, resume=resume, force=force)


def weights(result):
    return (result.model / "weights.safetensors").read_bytes()


def test_a_folder_holds_the_model_its_history_and_no_path(data):
    result = train(data)
    assert result.validation["loss"] < 0.01
    names = {path.name for path in result.model.iterdir()}
    assert {"model.json", "checkpoint.safetensors", "curves.png", "samples.png"} <= names
    assert ctsdk.training.describe(result.model)["model"] == {"slope": 3}
    with (result.model / "history.csv").open() as file:
        assert [int(row["step"]) for row in csv.DictReader(file)] == list(range(10, 61, 10))
    assert not any(b"Jane" in path.read_bytes() for path in result.model.iterdir())


def test_the_best_weights_are_kept_not_the_last(data):
    result = train(data, spoil_from=30)
    assert result.best_step == 30
    assert result.history[-1]["validation_loss"] > 10 * result.validation["loss"]
    model = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Identity(), torch.nn.Linear(16, 1))
    ctsdk.training.load_weights(result.model, model)
    assert model(torch.ones(1)).item() == pytest.approx(3, abs=0.5)


def test_a_killed_training_resumes_to_the_same_weights(data):
    killed = subprocess.run([sys.executable, toy.__file__, data, data.parent / "model", "45"], check=False)
    assert killed.returncode == -signal.SIGKILL
    with pytest.raises(ctsdk.CtsdkError, match="`resume"):
        train(data)
    resumed, unbroken = train(data, resume=True), train(data, "unbroken")
    assert weights(resumed) == weights(unbroken) != weights(train(data, "other", seed=1))
    assert [row["loss"] for row in resumed.history] == [row["loss"] for row in unbroken.history]


def test_resuming_needs_as_many_processes(data, monkeypatch):
    train(data, steps=10)
    monkeypatch.setattr("ctsdk.training.processes.count", lambda: 2)
    with pytest.raises(ctsdk.CtsdkError, match="another value of processes"):
        train(data, steps=10, resume=True)


def test_resuming_another_training_is_refused_and_loses_nothing(data):
    first = train(data, steps=10)
    before = weights(first)
    with pytest.raises(ctsdk.CtsdkError, match="another value of learning_rate"):
        train(data, steps=10, resume=True, learning_rate=0.5)
    data.write_text("4")
    with pytest.raises(ctsdk.CtsdkError, match="another value of input"):
        train(data, steps=10, resume=True)
    assert weights(first) == before
    assert weights(train(data, steps=10, force=True)) != before


@pytest.mark.parametrize(("precision", "bits"), [("mixed", 16), ("float32", 32)])
def test_precision(data, precision, bits):
    result = train(data, precision=precision, validate_every=60)
    assert result.history[0]["bits"] == bits
    assert result.validation["loss"] < 0.01


def test_the_loss_scale_of_float16_survives_a_resume():
    def optimizers():
        weight = torch.nn.Parameter(torch.ones(2))
        return weight, Optimizers({"a": torch.optim.Adam([weight])}, torch.device("cpu"), torch.float16, 1.0)

    weight, first = optimizers()
    for size in (1.0, torch.inf):  # the second overflows, is skipped, and halves the scale
        first.backward(weight.sum() * size)
        first.apply()
    assert weight.isfinite().all()
    second = optimizers()[1]
    second.restore(first.state())
    assert second.state()["/scaler/scale"] == 2**15
    assert second.state()["a/0/step"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"preset": "smal"}, "Did you mean 'small'"),
        ({"options": {"toy.stepz": 1}}, "stepz: unknown key"),
        ({"options": {"toy.steps": 0}}, "steps"),
        ({"options": {"toy.steps.more": 1}}, "no group"),
        ({"options": {"gpt.steps": 1}}, "this job uses: toy"),
        ({"options": {"toy.learning_rate": 1e30}}, "diverged"),
        ({"device": "abacus"}, "`device="),
    ],
)
def test_bad_requests(data, arguments, message):
    with pytest.raises(ctsdk.CtsdkError, match=message):
        ctsdk.train("generator", data, data.parent / "model", plugin="toy", **arguments)


def test_a_folder_of_other_things_is_never_replaced(data):
    (data.parent / "notes").mkdir()
    for name in ("settings.json", "thesis.txt"):
        (data.parent / "notes" / name).write_text("{}")
    for flags in ({"force": True}, {"resume": True}):
        with pytest.raises(ctsdk.CtsdkError, match=r"holds settings\.json.*is kept"):
            train(data, "notes", **flags)
    assert (data.parent / "notes" / "thesis.txt").exists()


def test_damaged_and_newer_models(data):
    folder = train(data, steps=10).model
    with pytest.raises(ctsdk.CtsdkError, match="holds a toy model"):
        ctsdk.training.describe(folder, "gpt")
    with pytest.raises(ctsdk.CtsdkError, match="another size"):
        ctsdk.training.load_weights(folder, torch.nn.Linear(2, 2))
    for name in ("weights", "checkpoint"):
        (folder / f"{name}.safetensors").write_bytes(b"broken")
    with pytest.raises(ctsdk.CtsdkError, match="damaged"):
        ctsdk.training.load_weights(folder, torch.nn.Linear(2, 2))
    with pytest.raises(ctsdk.CtsdkError, match="damaged"):
        train(data, steps=10, resume=True)
    (folder / "model.json").write_text(json.dumps(ctsdk.training.describe(folder) | {"format_version": 99}))
    with pytest.raises(ctsdk.CtsdkError, match="newer"):
        ctsdk.training.describe(folder)


def test_the_command(data):
    folder = data.parent / "model"
    flags = ["--plugin", "toy", "--set", "toy.steps=10", "--set", "toy.shape.hidden=[4]", "--json"]
    run = CliRunner().invoke(training.app, ["generator", str(data), "-o", str(folder), *flags])
    assert json.loads(run.stdout)["steps"] == 10
    assert ctsdk.training.describe(folder)["settings"]["shape"] == {"hidden": [4]}
