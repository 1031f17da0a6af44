"""Named training settings.

`laptop` trains from nothing. `refine` carries a model on, and `long` does so with the validation patients added.
`gpu` carries a model on for some minutes on a large GPU. It has not been run on one.
`paper` follows Table S1 of Khader et al. (2023).
`tiny` runs in seconds, to try out a dataset or an installation.
"""

from typing import Any

from ctsdk_xray2ct.settings import (
    AutoencoderSize,
    GptSettings,
    GptSize,
    TokenizerSize,
    UnetSettings,
    UnetSize,
    VqganSettings,
)

_TINY: dict[str, Any] = {"steps": 20, "validate_every": 10, "checkpoint_every": 10, "most_validation_scans": 1}
_PAPER: dict[str, Any] = {"augment": False, "validate_every": 350, "most_validation_scans": 202}
_VARIED: dict[str, Any] = {"sharpened": 0.75, "real_looking": 0.35, "diseased": 0.35}
_EVERYONE: dict[str, Any] = {"train_on_validation": True, **_VARIED}
_GPU: dict[str, Any] = {"warmup": 0.02, "validate_every": 1000, "checkpoint_every": 1000, **_VARIED}


def _paper_autoencoder(channels: tuple[int, ...]) -> AutoencoderSize:
    """Four levels take 128 to 16. The paper does not give their widths."""
    blocks = (1, 1, 2, 2)
    return AutoencoderSize(
        stem=1, encoder=channels, decoder=channels, encoder_blocks=blocks, decoder_blocks=blocks, codes=8192
    )


def _tiny_autoencoder(levels: int) -> AutoencoderSize:
    channels, blocks = (8,) * levels, (0,) * levels
    return AutoencoderSize(encoder=channels, decoder=channels, encoder_blocks=blocks, decoder_blocks=blocks, codes=32)


VQGAN = {
    "laptop": VqganSettings(steps=6000, validate_every=1000, real_looking=0.1, diseased=0.35),
    "long": VqganSettings(steps=1500, validate_every=1500, learning_rate=6e-4, adversarial_from=0.1, **_EVERYONE),
    "gpu": VqganSettings(
        steps=4000, learning_rate=1e-3, adversarial_from=0.1, crop=64, crops=4, perceptual_slices=32, workers=2, **_GPU
    ),
    "paper": VqganSettings(
        size=TokenizerSize(radiograph=_paper_autoencoder((32, 64, 128, 256)), ct=_paper_autoencoder((16, 32, 64, 128))),
        optimizer="adam",
        learning_rate=5e-6,
        schedule="constant",
        epochs=500,
        batch=2,
        crop=128,
        crops=1,
        radiograph_batch=50,
        radiographs_every=12,  # with two views to a patient, both networks then see about 500 epochs
        reconstruction=1,
        commitment=1,
        perceptual=1,
        perceptual_slices=None,
        adversarial=0.1,
        discriminator=32,
        **_PAPER,
    ),
    "tiny": VqganSettings(
        size=TokenizerSize(radiograph=_tiny_autoencoder(4), ct=_tiny_autoencoder(3)),
        crop=32,
        perceptual=0,
        learning_rate=5e-3,
        discriminator=4,
        **_TINY,
    ),
}

UNET = {
    "laptop": UnetSettings(steps=6000, learning_rate=3e-3, **_VARIED),
    "refine": UnetSettings(
        steps=3500, learning_rate=2e-3, warmup=0.03, tissue_from=0, holdout=0, validate_every=3500, **_VARIED
    ),
    "long": UnetSettings(steps=12_000, learning_rate=2e-3, warmup=0.02, tissue_from=0, **_EVERYONE),
    "gpu": UnetSettings(steps=3000, learning_rate=2e-3, tissue_from=0, stack=6, slab=128, workers=9, **_GPU),
    "tiny": UnetSettings(size=UnetSize(fine=4, coarse=(4, 8, 8), depth=1), slab=4, learning_rate=1e-2, **_TINY),
}

GPT = {
    "laptop": GptSettings(steps=1800, learning_rate=3e-3, warmup=0.03, validate_every=900, **_VARIED),
    "refine": GptSettings(steps=150, learning_rate=1e-3, warmup=0.04, holdout=0, most_validation_scans=2, **_VARIED),
    "long": GptSettings(steps=500, learning_rate=1e-3, warmup=0.04, **_EVERYONE),
    "gpu": GptSettings(steps=1500, learning_rate=1.5e-3, slices=None, workers=2, **_GPU),
    "paper": GptSettings(
        size=GptSize(width=512, blocks=8, heads=8, block=1, window=None, guided=False),
        optimizer="adamw",
        learning_rate=6e-4,
        schedule="cosine",
        epochs=300,
        batch=12,
        slices=None,
        **_PAPER,
    ),
    "tiny": GptSettings(size=GptSize(width=16, blocks=1, heads=2), slices=2, learning_rate=1e-2, **_TINY),
}
