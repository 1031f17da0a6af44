"""The paper's ResNet, with its soft rank and its losses. test_rater.py has the default network."""

import json
from dataclasses import replace
from functools import partial

import highspy
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ctsdk
from ctsdk_ranking.inputs import pictures
from ctsdk_ranking.losses import back_projections, error_gram, label_loss, reconstruction_loss
from ctsdk_ranking.resnet import Scorer, backpropagate, score
from ctsdk_ranking.soft_rank import chances, choose, soft_rank
from truth import Blob, error

SCORES = st.lists(st.floats(-3, 3) | st.sampled_from([0.0, 1.0]), min_size=2, max_size=6)


def nearest_in_permutahedron(point):
    """By a quadratic program: any m ranks sum to at least 1 + ... + m, and all of them to exactly that."""
    count, solver = len(point), highspy.Highs()
    solver.silent()
    for value in point:
        solver.addCol(-value, 1, count, 0, [], [])
    for subset in range(1, 2**count):
        members = [index for index in range(count) if subset >> index & 1]
        least = len(members) * (len(members) + 1) / 2
        solver.addRow(least, least if len(members) == count else np.inf, len(members), members, np.ones(len(members)))
    solver.passHessian(count, count, 1, np.arange(count), np.arange(count), np.ones(count))
    solver.run()
    return solver.getSolution().col_value


@given(SCORES, st.sampled_from([0.1, 1, 5]))
def test_the_soft_rank_solves_its_quadratic_program(scores, softness):
    expected = nearest_in_permutahedron(-np.array(scores) / softness)
    np.testing.assert_allclose(soft_rank(torch.tensor(scores).double(), softness), expected, atol=1e-4)


@given(st.integers(0, 10**6), st.sampled_from([0.01, 0.1, 1]))
def test_its_gradient_matches_finite_differences(seed, softness):
    scores = torch.tensor(np.random.default_rng(seed).normal(size=12), requires_grad=True)
    assert torch.autograd.gradcheck(partial(soft_rank, softness=softness), scores, eps=1e-7)
    assert torch.autograd.gradcheck(partial(chances, k=4, temperature=0.5), scores)


def test_tied_scores_share_a_rank_and_still_give_exactly_k():
    scores = torch.tensor([1.0, 5, 1, 1, -2], requires_grad=True)
    assert soft_rank(scores, 0.01).tolist() == [3, 1, 3, 3, 5]
    chosen = choose(scores, 2, 0.01)
    assert chosen.tolist() == [1, 1, 0, 0, 0]
    label_loss(chosen, torch.tensor([0.0, 1, 0, 1, 0])).backward()
    assert scores.grad[3] < 0 < scores.grad[0]


@pytest.fixture
def batch():
    torch.manual_seed(0)
    model = Scorer(embedding=True).train()
    for module in model.modules():  # fresh ResNets silence their blocks, and hold no statistics
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.data.fill_(0.7)
    return model, 4 * torch.rand(30, 1, 24, 24), torch.randn(30, 7), (torch.arange(30) % 5 == 0).float()


def test_chunks_give_the_plain_gradient(batch):
    model, images, places, label = batch

    def loss_of(scores):
        return label_loss(choose(scores, 6, 0.01), label)

    loss_of(model(images, places)).backward()
    plain = torch.cat([weight.grad.flatten() for weight in model.parameters()])
    model.zero_grad()
    backpropagate(model, images, places, loss_of, torch.Tensor.backward, 7 * 24 * 24)
    chunked = torch.cat([weight.grad.flatten() for weight in model.parameters()])
    assert plain.norm() > 0 and error(chunked.numpy(), plain.numpy()) < 1e-3


def test_one_step_raises_the_scores_of_labelled_views(batch):
    model, images, places, label = batch
    before = score(model, images, places, 10**6)
    backpropagate(model, images, places, lambda s: label_loss(choose(s, 6, 0.01), label), torch.Tensor.backward, 10**6)
    torch.optim.Adam(model.parameters(), 1e-5).step()
    change = score(model, images, places, 10**6) - before
    assert change[label == 1].mean() > change[label == 0].mean() + 1e-4


@pytest.fixture(scope="module")
def blob_task():
    blob, grid = Blob(5, (6, -4, 3)), ctsdk.Grid((50,) * 3, 1)
    part = ctsdk.Part(blob.volume(grid)[None], grid, (ctsdk.Material.parse("Al"),))
    rig = ctsdk.Scanner(detector_shape=(70, 90), spectrum=((100, 1),))
    task = ctsdk.make_task(part, roi=(*blob.center, 4), scanner=rig, candidates=60)
    return task, blob, torch.tensor(blob.projections(task.candidates)).float()


def test_a_crop_is_centred_on_the_region(blob_task):
    task, _, projections = blob_task
    offsets = (np.arange(16) - 7.5) * 24 / 16
    expected = np.sqrt(2 * np.pi) * 5 * np.exp(-(offsets**2 + offsets[:, None] ** 2) / 50)
    for crop in pictures(task, slice(None), projections, 16)[:, 0]:
        assert error(crop.numpy(), expected) < 0.02


def test_the_reconstruction_loss_is_the_regions_error(blob_task):
    task, blob, projections = blob_task
    images = back_projections(task, slice(None), projections)
    grid = ctsdk.Grid((24,) * 3, 1 / 3, blob.center)
    assert error(images.mean(axis=0), blob.volume(grid)[task.regions[0].distances(grid) <= 0]) < 0.06
    chosen, deviations = np.arange(60) % 7 == 0, images - images.mean(axis=0)
    expected = np.square(images[chosen].mean(axis=0) - images.mean(axis=0)).mean() / np.square(deviations).mean()
    found = reconstruction_loss(torch.tensor(chosen).float(), torch.tensor(error_gram(images)))
    assert float(found) == pytest.approx(expected, rel=1e-2)


@pytest.fixture(scope="module")
def trainer(tmp_path_factory, gear):
    folder = tmp_path_factory.mktemp("ranking")
    (folder / "rig.toml").write_text("detector_shape = [48, 48]")
    ctsdk.save(gear, folder / "gear.zarr")
    small = {"pretrained": False, "epochs": 12, "defect_size": 8, "embedding_rate": 0.003}

    def train(name, **settings):
        options = {
            f"ranking.{key}": value for key, value in {**small, "examples": str(folder / "ex"), **settings}.items()
        }
        rig = {"k": 10, "scanner": folder / "rig.toml", "candidates": 60}
        return ctsdk.train("selector", folder / "gear.zarr", folder / name, **rig, options=options)

    train.choose = partial(ctsdk.select, scanner=folder / "rig.toml", candidates=60, defect_size=8, predict=False)
    return train


@pytest.fixture(scope="module")
def trained(trainer):
    return trainer("model", loss="label")


@pytest.mark.filterwarnings("error::ctsdk.CtsdkWarning")
def test_a_model_learns_its_label_and_selects_from_a_part_or_a_scan(trainer, trained, gear, tmp_path):
    label, learned = trainer.choose(gear, 10, selector="pulp"), trainer.choose(gear, 10, model=trained.model)
    assert learned.selector == "ranking" and len(set(label.indices) & set(learned.indices)) >= 6  # chance gives 1.7
    everything = trainer.choose(gear, 60, selector="uniform")
    scan = ctsdk.simulate(gear.sound(), replace(everything, indices=np.arange(60)), output=tmp_path / "all.zarr")
    from_scan = ctsdk.select(tmp_path / "all.zarr", 10, model=trained.model, report=tmp_path / "plan.html")
    assert len(set(from_scan.indices) & set(learned.indices)) >= 9
    subset = ctsdk.reconstruct(scan, plan=from_scan, iterations=1)
    assert np.array_equal(subset.data, ctsdk.reconstruct(scan[from_scan.indices], iterations=1).data)
    with pytest.raises(ctsdk.CtsdkError, match="needs the part's model"):
        ctsdk.select(scan, 10)


def test_a_model_says_when_it_is_used_outside_its_training(trainer, trained, gear):
    assert json.loads((trained.model / "model.json").read_text())["model"]["parts"][0]["name"] == "gear.zarr"
    steel = replace(gear, materials=(ctsdk.Material.parse("steel"),))
    with pytest.warns(ctsdk.CtsdkWarning, match=r"k is 5, not 10; the number of candidates is 30.*part is unlike"):
        trainer.choose(steel, 5, model=trained.model, candidates=30)
    with pytest.raises(ctsdk.CtsdkError, match=r"Leave out ranking\.spacing"):
        trainer.choose(gear, 10, model=trained.model, options={"ranking.spacing": 5})


def test_a_model_is_described_as_the_first_release_did(trained):
    from safetensors.torch import load_file

    assert ctsdk.training.describe(trained.model)["model"].keys() == {"k", "crop", "embedding", "parts"}
    names = load_file(trained.model / "weights.safetensors").keys()
    assert {name.split(".")[0] for name in names} == {"resnet", "head", "embedding"}


def test_labels_can_come_from_any_selector(trainer, gear):
    model = trainer("uniform", labels="uniform", noise=0).model
    label = trainer.choose(gear, 10, selector="uniform")
    assert len(set(label.indices) & set(trainer.choose(gear, 10, model=model).indices)) >= 8


@pytest.mark.slow
def test_the_reconstruction_loss_falls_without_a_label(trainer):
    history = trainer("unlabelled", loss="reconstruction", epochs=24, checkpoint_every=6).history
    random_choice = (1 - 10 / 60) / 10
    assert history[-1]["error"] < 0.7 * min(history[0]["error"], random_choice)
