"""The sizes of the networks and the settings of their training. Nothing here imports torch."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

import ctsdk


class UnetSize(ctsdk.Options):
    fine: PositiveInt = Field(default=32, description="Channels at 64³")
    coarse: tuple[PositiveInt, PositiveInt, PositiveInt] = Field(default=(32, 64, 96), description="At 32³, 16³ and 8³")
    depth: PositiveInt = Field(default=2, description="Residual blocks at 8³")


class AutoencoderSize(ctsdk.Options):
    """Channels and residual blocks are listed per level, from the finest; each level halves the size."""

    stem: Literal[1, 2] = Field(default=2, description="2 starts at half the resolution, which saves most of the work")
    encoder: tuple[PositiveInt, ...] = Field(min_length=1, max_length=5)
    decoder: tuple[PositiveInt, ...]
    encoder_blocks: tuple[NonNegativeInt, ...]
    decoder_blocks: tuple[NonNegativeInt, ...]
    codes: int = Field(ge=2, le=2**16)
    code_width: PositiveInt = 8

    @property
    def reduction(self) -> int:
        """Pixels or voxels along the edge of one token."""
        return self.stem * 2 ** (len(self.encoder) - 1)

    @model_validator(mode="after")
    def _same_levels(self) -> Self:
        if len({len(self.encoder), len(self.decoder), len(self.encoder_blocks), len(self.decoder_blocks)}) > 1:
            raise ValueError("encoder, decoder and their blocks must list the same number of levels")
        return self


class TokenizerSize(ctsdk.Options):
    radiograph: AutoencoderSize = AutoencoderSize(
        encoder=(16, 32, 48), decoder=(16, 32, 48), encoder_blocks=(0, 0, 1), decoder_blocks=(1, 1, 1), codes=256
    )
    ct: AutoencoderSize = AutoencoderSize(
        encoder=(16, 32), decoder=(32, 64), encoder_blocks=(0, 1), decoder_blocks=(1, 2), codes=2048
    )


class GptSize(ctsdk.Options):
    width: PositiveInt = 128
    blocks: PositiveInt = 4
    heads: PositiveInt = 4
    block: Literal[1, 2, 4] = Field(default=2, description="A position holds block³ tokens of the CT, drawn at once")
    window: PositiveInt | None = Field(
        default=2, description="Slices of positions that attention reaches; null for all"
    )
    guided: bool = Field(default=True, description="Each position also gets a unet's ray-aligned estimate")

    @model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class Optimization(ctsdk.TrainingSettings):
    optimizer: Literal["muon", "adam", "adamw"] = "muon"
    learning_rate: float = Field(default=2e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    schedule: Literal["linear", "cosine", "constant"] = "linear"
    warmup: float = Field(default=0.01, ge=0, le=1, description="Share of the steps in which the learning rate rises")


class ChestSettings(Optimization):
    epochs: float | None = Field(default=None, gt=0, description="Passes over the patients, in place of `steps`")
    batch: PositiveInt = Field(default=1, description="Chests in a step")
    workers: NonNegativeInt = Field(default=0, description="Processes that make examples ahead, to keep a GPU busy")
    holdout: int = Field(default=2, ge=0, description="Patients to validate on, if the dataset sets none aside")
    train_on_validation: bool = Field(default=False, description="Train on the validation patients too")
    most_validation_scans: PositiveInt = 16
    augment: bool = Field(default=True, description="Warp and mirror every chest")
    sharpened: float = Field(default=0, ge=0, le=1, description="Share of chests sharpened against the warp's blur")
    real_looking: float = Field(default=0.2, ge=0, le=1, description="Share of examples shown on cone-beam films")
    diseased: float = Field(default=0, ge=0, le=1, description="Share of chests given a mass, an effusion or the like")

    @property
    def chests_in_step(self) -> int:
        return self.batch


class VqganSettings(ChestSettings):
    size: TokenizerSize = TokenizerSize()
    crop: int = Field(default=48, ge=8, le=128, description="Edge of the cubes that the 3D network trains on")
    crops: PositiveInt = Field(default=2, description="Cubes from each chest")
    radiograph_batch: PositiveInt = 2
    radiographs_every: PositiveInt = Field(default=3, description="Steps between two of the 2D network")
    reconstruction: float = Field(
        default=20.0, ge=0, description="Weight of the squared error; the codebook loss has 1"
    )
    commitment: float = Field(default=0.25, ge=0)
    perceptual: float = Field(default=0.3, ge=0)
    perceptual_slices: PositiveInt | None = Field(default=8, description="Slices compared in a step; null for all")
    adversarial: float = Field(default=0.08, ge=0)
    adversarial_from: float = Field(default=0.4, ge=0, le=1, description="Share of the steps without the discriminator")
    discriminator: PositiveInt = Field(default=16, description="Its first layer's channels")

    @model_validator(mode="after")
    def _whole_tokens(self) -> Self:
        if self.crop % self.size.ct.reduction:
            raise ValueError(f"crop must be a multiple of a token's edge, {self.size.ct.reduction}")
        return self


class UnetSettings(ChestSettings):
    size: UnetSize = UnetSize()
    stack: PositiveInt = Field(default=1, description="Chests that each of the batch stands for, all in one pass")
    single_view: float = Field(default=0.25, ge=0, le=1, description="Share of examples without a lateral")
    tissue: float = Field(default=3.0, ge=0, description="Extra weight of the error within tissue and bone")
    tissue_from: float = Field(default=0.25, ge=0, le=1, description="Share of the steps without it")
    slab: int = Field(
        default=20, ge=4, le=128, multiple_of=2, description="Slices that a step draws at full resolution"
    )

    @property
    def chests_in_step(self) -> int:
        return self.batch * self.stack


class GptSettings(ChestSettings):
    size: GptSize = GptSize()
    slices: PositiveInt | None = Field(default=4, description="Slices of positions in an example; null for all")
    single_view: float = Field(default=0.25, ge=0, le=1, description="Share of guides made without the lateral")
    unguided: float = Field(default=0.1, ge=0, le=1, description="Share of examples without their guide")
    hidden_context: float = Field(
        default=0.5, ge=0, le=1, description="Share of earlier tokens replaced by the guide's"
    )


class UnetOptions(ctsdk.Options):
    fit: bool = Field(default=True, description="Fit the volume to the radiographs at the end")


class GptOptions(ctsdk.Options):
    temperature: float | None = Field(
        default=None, ge=0, description="0 takes the likeliest token. Default: 0.25 with a guide from two views, else 1"
    )
    top_k: PositiveInt | None = Field(default=None, description="Draw only from so many of the likeliest tokens")
    # These five act on a guided model only. With 1, 1, 0, 0 and 1 it samples as any GPT does.
    together: PositiveInt = Field(default=256, description="Positions drawn at once, up to a slice of them")
    draws: int = Field(default=16, ge=1, le=1024, description="Draws averaged for each token")
    anchor: float = Field(default=0.58, ge=0, le=1, description="The guide's share in that average")
    rarity: float = Field(default=0.6, ge=0, le=2, description="How much rare codes, such as bone's, are favoured")
    feedback: float = Field(default=0.2, ge=0, le=1, description="How far earlier tokens lead away from the guide")
    guided: bool | None = Field(default=None, description="Use the ray-aligned guide. Default: if the model has one")
    fit: bool | None = Field(
        default=None, description="Fit the volume to the radiographs. Default: if the model has a guide"
    )
