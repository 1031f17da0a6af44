"""From model folders to networks. Without a folder, the bundled weights are used."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

import ctsdk
from ctsdk_xray2ct.networks.translator import Translator
from ctsdk_xray2ct.networks.unet import Unet
from ctsdk_xray2ct.networks.vqgan import Vqgan
from ctsdk_xray2ct.settings import GptSize, TokenizerSize, UnetSize

BUNDLED = Path(__file__).parent / "weights"


def build_translator(described: dict[str, Any]) -> Translator:
    guide = described["guide"] and UnetSize(**described["guide"])
    return Translator(GptSize(**described["size"]), TokenizerSize(**described["tokenizer"]), guide)


def _load[Network: nn.Module](
    plugin: str, folder: Path | None, build: Callable[[dict[str, Any]], Network]
) -> tuple[Network, list[str]]:
    folder = BUNDLED / plugin if folder is None else folder
    described = ctsdk.training.describe(folder, plugin)["model"]
    try:
        network, trained_on = build(described), described["trained_on"]
    except (KeyError, TypeError, ValueError) as error:
        raise ctsdk.CtsdkError(f"The description in {folder} is damaged. Copy or train the model again.") from error
    ctsdk.training.load_weights(folder, network)
    return network.eval().requires_grad_(False), trained_on


def load_vqgan(folder: Path | None) -> Vqgan:
    return _load("vqgan", folder, lambda described: Vqgan(TokenizerSize(**described["size"])))[0]


def load_unet(folder: Path | None) -> tuple[Unet, list[str]]:
    """The network, and the ids of the scans that it has seen."""
    return _load("unet", folder, lambda described: Unet(UnetSize(**described["size"])))


def load_translator(folder: Path | None) -> tuple[Translator, list[str]]:
    """The networks, and the ids of the scans that any of them has seen."""
    return _load("gpt", folder, build_translator)
