"""Training the two VQ-GANs. They share only their data: each has its own optimisers and discriminator."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import ctsdk
from ctsdk_xray2ct.density import to_hu
from ctsdk_xray2ct.networks.vqgan import Autoencoder, PatchDiscriminator, Vqgan
from ctsdk_xray2ct.settings import VqganSettings
from ctsdk_xray2ct.training import optimizers, pictures
from ctsdk_xray2ct.training.chests import Example
from ctsdk_xray2ct.training.job import ChestJob
from ctsdk_xray2ct.training.perceptual import perceptual_loss, pretrained_features

PARTS = {"radiograph": 2, "ct": 3}


@dataclass
class _Chest:
    """A chest's place in the batch, what it gives to each autoencoder, and its own state of torch's generator."""

    place: int
    data: dict[str, Tensor]
    random: Tensor


def _crop(volume: Tensor, size: int, rng: np.random.Generator) -> Tensor:
    """A random cube; the second choice if the first is mostly air."""
    for _ in range(2):
        z, y, x = rng.integers(volume.shape[-1] - size + 1, size=3)
        crop = volume[..., z : z + size, y : y + size, x : x + size]
        if crop.mean() > 0.3:
            break
    return crop


def codebook_use(counts: Tensor) -> dict[str, float]:
    """The share of the codes that occur, and the number of evenly used codes that would carry as much."""
    shares = counts / counts.sum()
    return {
        "codes_used": (counts > 0).float().mean().item(),
        "perplexity": torch.special.entr(shares).sum().exp().item(),
    }


class VqganJob(ChestJob):
    model: Vqgan
    helpers: nn.ModuleDict
    settings: VqganSettings

    def __init__(self, request: ctsdk.TrainingRequest) -> None:
        super().__init__(request, "vqgan")
        settings = self.settings
        self.model = Vqgan(settings.size)
        self.start(self.model)
        self.helpers = nn.ModuleDict({n: PatchDiscriminator(d, settings.discriminator) for n, d in PARTS.items()})
        self._features = pretrained_features().eval().requires_grad_(False) if settings.perceptual else nn.Module()
        self._features.to(request.device)
        self._counts: dict[str, Tensor] = {}

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        found: dict[str, torch.optim.Optimizer] = {}
        # A critic that learns as fast as Muon would make it soon wins, and then teaches nothing.
        slower = {"optimizer": "adamw", "learning_rate": self.settings.learning_rate / 4}
        critic = self.settings.model_copy(update=slower if self.settings.optimizer == "muon" else {})
        for name in PARTS:
            found |= optimizers.optimizers(self.model.get_submodule(name), self.settings, name)
            found |= optimizers.optimizers(self.helpers[name], critic, f"critic-{name}")
        self._names = list(found)
        return found

    def step(self, step: int, rng: np.random.Generator, updater: ctsdk.Updater) -> dict[str, float]:
        settings = self.settings
        radiographs = step % settings.radiographs_every == 0
        chests: list[_Chest] = []
        count = max(settings.batch, radiographs * -(-settings.radiograph_batch // 2))
        for place, rng, example in self.chests.drawn(updater, count):
            data = {"radiograph": torch.cat(example.views)} if radiographs else {}
            if len(chests) < settings.batch:
                data["ct"] = torch.cat([_crop(example.volume, settings.crop, rng) for _ in range(settings.crops)])
            chests.append(_Chest(place, data, torch.get_rng_state()))
        adversarial = settings.adversarial if step >= settings.adversarial_from * self.steps else 0
        figures: dict[str, float] = {}
        for name in ("ct", "radiograph") if radiographs else ("ct",):
            losses = self._train(name, [chest for chest in chests if name in chest.data], adversarial, updater)
            figures |= {f"{name}_{key}": value for key, value in losses.items()}
        return {"loss": figures["ct_reconstruction"], **figures}

    def _train(self, name: str, chests: list[_Chest], adversarial: float, updater: ctsdk.Updater) -> dict[str, float]:
        """One step of an autoencoder and one of its critic, a chest at a time to save memory."""
        settings, critic = self.settings, self.helpers[name]
        network: Autoencoder = getattr(self.model, name)
        weights = {"reconstruction": settings.reconstruction, "codebook": 1.0, "commitment": settings.commitment}
        weights |= {"perceptual": settings.perceptual, "adversarial": adversarial}
        made, tokens, rows = [], [], []
        critic.requires_grad_(False)
        for chest in chests:
            torch.set_rng_state(chest.random)
            latents = network.latents(truth := chest.data[name])
            if chest.place == 0:
                network.codebook.revive(latents.detach().flatten(0, -2))
            if chest is chests[0]:
                ctsdk.training.follow_first(network.codebook.state_dict().values())
            fake, quantized = network.rebuild(latents)
            losses = {
                "reconstruction": F.mse_loss(fake, truth),
                "codebook": quantized.codebook_loss,
                "commitment": quantized.commitment_loss,
            }
            if settings.perceptual:
                losses["perceptual"] = perceptual_loss(self._features, fake, truth, settings.perceptual_slices)
            if adversarial:
                losses["adversarial"] = F.softplus(-critic(fake)).mean()
            updater.backward(torch.stack([weights[key] * loss for key, loss in losses.items()]).sum() / len(chests))
            chest.random = torch.get_rng_state()
            made.append(fake.detach())
            tokens.append(quantized.tokens)
            rows.append({key: loss.item() for key, loss in losses.items() if key != "commitment"})  # equals `codebook`
        network.codebook.record(ctsdk.training.summed(network.codebook.count(torch.cat(tokens))))
        updater.apply(*(each for each in self._names if each.startswith(name)))
        critic.requires_grad_(True)
        if adversarial:
            for chest, fake, row in zip(chests, made, rows, strict=True):
                loss = F.softplus(-critic(chest.data[name])).mean() + F.softplus(critic(fake)).mean()
                updater.backward(loss / len(chests))
                row["discriminator"] = loss.item()
            updater.apply(f"critic-{name}")
        return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}

    def check(self, example: Example) -> dict[str, float]:
        views = torch.cat(example.views)
        volume, radiographs = self._rebuilt("ct", example.volume), self._rebuilt("radiograph", views)
        ct, radiograph = F.mse_loss(volume, example.volume).item(), F.mse_loss(radiographs, views).item()
        return {
            "loss": ct + radiograph,
            "ct_psnr": ctsdk.chest.psnr(to_hu(volume), to_hu(example.volume)),
            "radiograph_psnr": -10 * np.log10(radiograph),
        }

    def _rebuilt(self, name: str, x: Tensor) -> Tensor:
        network: Autoencoder = getattr(self.model, name)
        tokens = network.encode(x)
        self._counts[name] = network.codebook.count(tokens) + self._counts.get(name, 0)
        return network.decode(tokens)

    def validate(self) -> dict[str, float]:
        self._counts = {}
        figures = super().validate()
        for name, counts in self._counts.items():
            figures |= {f"{name}_{key}": value for key, value in codebook_use(counts).items()}
        return figures

    def pictures(self) -> dict[str, list[np.ndarray]]:
        example = self.chests.shown()
        views = [self._rebuilt("radiograph", view) for view in example.views]
        return {
            "original": pictures.planes(example.volume) + pictures.radiographs(example.views),
            "from its tokens": pictures.planes(self._rebuilt("ct", example.volume)) + pictures.radiographs(views),
        }
