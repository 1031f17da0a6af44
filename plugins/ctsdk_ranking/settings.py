"""The settings of a training, and the presets."""

from typing import Literal

from pydantic import Field

import ctsdk

RESNET_SETTINGS = "crop", "embedding", "labels", "softness", "noise", "temperature", "embedding_rate", "chunk_pixels"


class RankingSettings(ctsdk.TrainingSettings):
    scanner: str | None = Field(default=None, description="paper, or a scanner file")
    candidates: int | str = Field(default=1000, description="A number of directions, or a table of poses")
    defect_size: float = Field(default=2.0, gt=0, description="Diameter of the pore that d² is for, in mm")
    random_parts: int = Field(default=0, ge=0, description="Random parts in random scanners, beside the inputs")
    examples: str | None = Field(default=None, description="Folder of simulated parts. Default: MODEL.examples")

    loss: Literal["detectability", "label", "reconstruction"] | None = Field(
        default=None,
        description="The first trains the rater, the others the ResNet. Default: label if the ResNet is set up or used",
    )
    pretrained: bool = Field(default=True, description="Start from the bundled rater, or from ImageNet's ResNet")
    epochs: int | None = Field(default=10, ge=1, description="Passes over the parts; replaces steps")
    batch: int = Field(default=1, ge=1, description="Parts in a step")
    learning_rate: float | None = Field(default=None, ge=0, description="Adam's. Default: 3e-4; 3e-5 for the ResNet")
    decay: bool = Field(default=True, description="Lower the rates linearly to zero")

    # The rest are the ResNet's. A rater serves every k.
    k: int = Field(default=100, ge=1, description="Views to choose")
    # Below 32 pixels a strided layer meets a single pixel, for which oneDNN's 16-bit gradient is NaN.
    crop: int | None = Field(default=32, ge=32, le=512, description="Pixels across a region's crop; null for no crop")
    embedding: bool = Field(default=True, description="Also give the network each view's direction and the region")
    labels: str = Field(default="pulp", description="The selector that labels the parts")
    softness: float = Field(default=0.01, gt=0, description="The soft rank's epsilon, in score per rank")
    noise: float = Field(default=1, ge=0, description="Gumbel noise on the scores while learning labels")
    temperature: float = Field(default=0.25, gt=0, description="Of the weights in the reconstruction loss, in score")
    embedding_rate: float = Field(default=5e-3, ge=0, description="Adam's, for the embedding")
    chunk_pixels: int = Field(default=2**21, ge=1, description="Input pixels whose activations are in memory at once")

    def for_resnet(self) -> list[str]:
        """The settings that were changed, and that mean nothing to the rater."""
        return [key for key in RESNET_SETTINGS if getattr(self, key) != type(self).model_fields[key].default]


PRESETS = {
    "laptop": RankingSettings(validate_every=50, checkpoint_every=25),
    "general": RankingSettings(
        random_parts=800, pretrained=False, epochs=8, batch=4, learning_rate=5e-3, checkpoint_every=250
    ),
    "paper": RankingSettings(
        scanner="paper",
        loss="label",
        crop=None,
        embedding=False,
        noise=0,
        epochs=600,
        learning_rate=3e-5,
        decay=False,
        validate_every=15,
        checkpoint_every=1,
    ),
}
