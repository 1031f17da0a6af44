import pytest
import torch

import ctsdk
from ctsdk_xray2ct import presets
from ctsdk_xray2ct.training import vqgan
from ctsdk_xray2ct.training.perceptual import perceptual_loss

QUICK = {"validate_every": 1000, "precision": "float32"}


def train(dataset, plugin, folder, uses=(), resume=False, **settings):
    options = {f"{plugin}.{key}": value for key, value in (QUICK | settings).items()}
    kind = "tokenizer" if plugin == "vqgan" else "generator"
    return ctsdk.train(kind, dataset, folder, plugin=plugin, preset="tiny", uses=uses, options=options, resume=resume)


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    results = {name: train(dataset, name, folder / name, checkpoint_every=5) for name in ("vqgan", "unet")}
    uses = [folder / "vqgan", folder / "unet"]
    return results | {"gpt": train(dataset, "gpt", folder / "gpt", uses, checkpoint_every=5)}


@pytest.mark.parametrize("plugin", ["vqgan", "unet", "gpt"])
def test_tiny_models_learn(trained, plugin):
    history = trained[plugin].history
    assert history[-1]["loss"] < 0.8 * history[0]["loss"]


def test_the_tokenizer_reports_its_losses_and_its_codebooks(trained):
    last = trained["vqgan"].history[-1]
    for part in ("ct", "radiograph"):
        assert all(
            last[f"{part}_{loss}"] > 0 for loss in ("reconstruction", "codebook", "adversarial", "discriminator")
        )
        assert 1 < last[f"validation_{part}_perplexity"] <= 32 * last[f"validation_{part}_codes_used"]


class TestGpt(ctsdk.testing.GeneratorContract):
    name = "gpt"

    @pytest.fixture
    def model(self, trained):
        return trained[self.name].model


class TestUnet(TestGpt):
    name = "unet"


def test_a_trained_folder_names_its_patients(trained, dataset):
    generator = ctsdk.create_plugin("generator", "gpt")
    generator.load(trained["gpt"].model)
    assert set(generator.trained_on) == {case.id for case in ctsdk.chest.Dataset(dataset).split("train")}


@pytest.mark.slow
def test_workers_change_no_result(dataset, tmp_path):
    settings = {"steps": 3, "stack": 2, "precision": "auto"}
    alone, helped = (train(dataset, "unet", tmp_path / str(n), workers=n, **settings).model for n in (0, 2))
    assert ctsdk.training.fingerprint(alone) == ctsdk.training.fingerprint(helped)


def test_an_interrupted_vqgan_resumes_exactly(trained, dataset, tmp_path, monkeypatch):
    """It has the most state: four optimisers or more, two discriminators and the codes' use."""
    step = vqgan.VqganJob.step

    def interrupted(job, number, *rest):
        if number == 16:
            raise KeyboardInterrupt
        return step(job, number, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(vqgan.VqganJob, "step", interrupted)
        train(dataset, "vqgan", tmp_path / "model", checkpoint_every=5)
    train(dataset, "vqgan", tmp_path / "model", resume=True)
    assert ctsdk.training.fingerprint(tmp_path / "model") == ctsdk.training.fingerprint(trained["vqgan"].model)


def test_gpt_says_which_model_it_lacks(trained, dataset, tmp_path):
    with pytest.raises(ctsdk.CtsdkError, match="ctsdk train tokenizer"):
        train(dataset, "gpt", tmp_path / "model")
    with pytest.raises(ctsdk.CtsdkError, match="--plugin unet"):
        train(dataset, "gpt", tmp_path / "model", [trained["vqgan"].model])
    with pytest.raises(ctsdk.CtsdkError, match="no use for this vqgan"):
        train(dataset, "unet", tmp_path / "model", [trained["vqgan"].model])
    assert not (tmp_path / "model").exists()


def test_the_perceptual_loss_of_a_volume_is_the_mean_over_its_slices():
    import timm

    torch.manual_seed(0)
    features = timm.create_model("resnet18", in_chans=1, features_only=True, out_indices=(0, 1)).eval()
    made, truth = torch.rand(2, 1, 1, 3, 16, 16)
    by_slice = [perceptual_loss(features, made[:, :, z], truth[:, :, z]) for z in range(3)]
    torch.testing.assert_close(perceptual_loss(features, made, truth), sum(by_slice) / 3)
    assert perceptual_loss(features, truth, truth) == 0 < by_slice[0]


def test_the_paper_preset_is_table_s1():
    tokenizer, gpt = presets.VQGAN["paper"], presets.GPT["paper"]
    assert (tokenizer.radiograph_batch, tokenizer.batch, gpt.batch) == (50, 2, 12)
    assert (tokenizer.optimizer, tokenizer.learning_rate, tokenizer.schedule) == ("adam", 5e-6, "constant")
    assert (gpt.optimizer, gpt.learning_rate, gpt.schedule) == ("adamw", 6e-4, "cosine")
    assert (tokenizer.epochs, gpt.epochs) == (500, 300)
    for size in (tokenizer.size.radiograph, tokenizer.size.ct):
        assert (size.codes, len(size.encoder), 128 // size.reduction) == (8192, 4, 16)
    assert (gpt.size.blocks, gpt.size.heads, gpt.size.width, gpt.size.guided) == (8, 8, 512, False)
