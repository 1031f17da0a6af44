"""Chest CT from radiographs: the `vqgan` tokenizer and the `gpt` and `unet` generators, with trained weights."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_tokenizers() -> list[type]:
    from ctsdk_xray2ct.vqgan import VqganTokenizer

    return [VqganTokenizer]


@ctsdk.hookimpl
def ctsdk_generators() -> list[type]:
    from ctsdk_xray2ct.gpt import GptGenerator
    from ctsdk_xray2ct.unet import UnetGenerator

    return [GptGenerator, UnetGenerator]
