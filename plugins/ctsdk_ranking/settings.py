"""The settings of a training, and the presets."""

from typing import Literal

from pydantic import Field

import ctsdk


class RankingSettings(ctsdk.TrainingSettings):
    k: int = Field(default=100, ge=1, description="Views to choose")
    scanner: str | None = Field(default=None, description="paper, or a scanner file")
    candidates: int | str = Field(default=1000, description="A number of directions, or a table of poses")
    defect_size: float = Field(default=2.0, gt=0, description="Diameter of the pore that labels are made for, in mm")
    examples: str | None = Field(default=None, description="Folder of simulated parts. Default: MODEL.examples")

    # Below 32 pixels a strided layer meets a single pixel, for which oneDNN's 16-bit gradient is NaN.
    crop: int | None = Field(default=32, ge=32, le=512, description="Pixels across a region's crop; null for no crop")
    embedding: bool = Field(default=True, description="Also give the network each view's direction and the region")
    pretrained: bool = Field(default=True, description="Start from ImageNet weights")

    loss: Literal["label", "reconstruction"] = Field(default="label", description="What the selection is held against")
    labels: str = Field(default="pulp", description="The selector that labels the parts")
    softness: float = Field(default=0.01, gt=0, description="The soft rank's epsilon, in score per rank")
    noise: float = Field(default=1, ge=0, description="Gumbel noise on the scores while learning labels")
    temperature: float = Field(default=0.25, gt=0, description="Of the weights in the reconstruction loss, in score")
    epochs: int | None = Field(default=10, ge=1, description="Passes over the parts; replaces steps")
    batch: int = Field(default=1, ge=1, description="Parts in a step")
    learning_rate: float = Field(default=3e-5, ge=0, description="Adam's, for the ResNet")
    embedding_rate: float = Field(default=5e-3, ge=0, description="Adam's, for the embedding")
    decay: bool = Field(default=True, description="Lower the rates linearly to zero")
    chunk_pixels: int = Field(default=2**21, ge=1, description="Input pixels whose activations are in memory at once")


PRESETS = {
    "laptop": RankingSettings(validate_every=50, checkpoint_every=25),
    "paper": RankingSettings(
        scanner="paper",
        crop=None,
        embedding=False,
        noise=0,
        epochs=600,
        decay=False,
        validate_every=15,
        checkpoint_every=1,
    ),
}
