"""The perceptual loss: how far apart two images are to a network that was trained on photographs."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import ctsdk

NETWORK = "resnet18.a1_in1k"


def pretrained_features() -> nn.Module:
    import timm

    try:
        return timm.create_model(NETWORK, pretrained=True, in_chans=1, features_only=True, out_indices=(0, 1, 2))
    except Exception as error:
        raise ctsdk.CtsdkError(
            f"The perceptual loss needs {NETWORK} (45 MB), which could not be downloaded from Hugging Face. "
            "Go online once, or train without it: `options={'vqgan.perceptual': 0}`."
        ) from error


def perceptual_loss(features: nn.Module, made: Tensor, truth: Tensor, slices: int | None = None) -> Tensor:
    """For volumes, the mean over all axial slices, or over `slices` random ones along a random axis."""
    if made.ndim == 5:
        axis = 2 if slices is None else int(torch.randint(2, 5, ()))
        made, truth = (volume.movedim(axis, 1).flatten(0, 1) for volume in (made, truth))
        chosen = torch.randperm(len(made))[:slices]
        made, truth = made[chosen], truth[chosen]
    with torch.no_grad():
        wanted = features(4 * truth - 2)
    pairs = zip(features(4 * made - 2), wanted, strict=True)
    distances = [(F.normalize(a.float(), eps=1e-3) - F.normalize(b.float(), eps=1e-3)).square() for a, b in pairs]
    return torch.stack([distance.sum(1).mean() for distance in distances]).mean()
