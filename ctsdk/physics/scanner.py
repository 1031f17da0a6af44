"""A scanner: its distances, detector, tube and noise."""

import math
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from ctsdk._base.errors import CtsdkError, explain, reading, suggest
from ctsdk._base.paths import PathLike
from ctsdk._base.tables import read_numbers
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.spectrum import Spectrum

PRESETS: dict[str, dict[str, Any]] = {"default": {}, "paper": {"pixel_size": 0.4}}
NUMBERS = "source_to_isocenter source_to_detector pixel_size photons electronic_noise voltage clearance".split()  # noqa: SIM905

Length = Annotated[float, Field(gt=0, le=1e6)]
Elevation = Annotated[float, Field(ge=-90, le=90)]
Azimuth = Annotated[float, Field(ge=-360, le=360)]
Cone = tuple[Azimuth, Elevation, Annotated[float, Field(gt=0, le=180)]]  # its axis, and the angle from there to its rim
Count = Annotated[int, Field(ge=1, le=16384)]


class Scanner(BaseModel):
    """Lengths are in mm. A `pixel_size` or `isocenter` of None is fitted to the part."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    source_to_isocenter: Length = 3000
    source_to_detector: Length = 4000
    isocenter: tuple[float, float, float] | None = None  # in the rig's frame
    detector_shape: tuple[Count, Count] = (375, 375)  # rows, columns
    pixel_size: Length | None = None
    allow_overflow: bool = False  # whether the part may be larger than the detector shows
    elevation: tuple[Elevation, Elevation] = (-90, 90)  # of the source, in degrees
    azimuth: tuple[Azimuth, Azimuth] = (-180, 180)  # anticlockwise from the first to the second
    blocked: tuple[Cone, ...] = Field(default=(), max_length=1000)  # for source and detector alike
    clearance: Annotated[float, Field(ge=0, le=1e6)] | None = None  # from the part to the source and the detector
    photons: float = Field(default=50_000, ge=1, le=1e12)  # per pixel, in air
    electronic_noise: float = Field(default=3, ge=0)  # its standard deviation, in photons
    voltage: float | None = Field(default=225, ge=10, le=500)  # kV; this and the filters matter only without a spectrum
    filters: dict[str, Annotated[float, Field(ge=0)]] = {"Cu": 0.5}
    spectrum: tuple[tuple[float, float], ...] | None = Field(default=None, repr=False)  # keV and photons, filtered

    @field_validator(*NUMBERS, mode="before")
    @classmethod
    def _no_truth_values(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("must be a number")
        return value

    @field_validator("elevation")
    @classmethod
    def _low_then_high(cls, value: tuple[float, float]) -> tuple[float, float]:
        if value[0] > value[1]:
            raise ValueError("give the lowest angle first")
        return value

    @model_validator(mode="after")
    def _detector_behind_part(self) -> Self:
        if self.source_to_detector <= self.source_to_isocenter:
            raise ValueError(
                f"source_to_detector ({self.source_to_detector:g}) must be larger than "
                f"source_to_isocenter ({self.source_to_isocenter:g})"
            )
        return self

    @classmethod
    def load(cls, source: "PathLike | Scanner | None") -> "Scanner":
        """A TOML file, the name of a preset, or None for the default."""
        if source is None or isinstance(source, Scanner):
            return source or cls()
        if str(source).lower() in PRESETS:
            return cls(**PRESETS[str(source).lower()])
        path = Path(source)
        if not path.exists():
            raise CtsdkError(f"`scanner={path}` is neither a file nor one of: {', '.join(PRESETS)}.")
        with reading(path, "a scanner file in TOML"):
            text = path.read_text(encoding="utf-8-sig", errors="replace")
        try:
            written = tomllib.loads(text)
            values = {key.lower().replace("-", "_").replace("centre", "center"): written[key] for key in written}
            if not values or len(values) < len(written):
                raise CtsdkError("a key is given twice." if values else "it sets nothing.")
            for key in values.keys() - cls.model_fields:
                raise CtsdkError(
                    f"unknown key '{key}'.{suggest(key, cls.model_fields)} The keys: {', '.join(cls.model_fields)}."
                )
            if "spectrum" in values and values.keys() & {"voltage", "filters"}:
                raise CtsdkError("a spectrum is the beam behind its filters, so leave out voltage and filters.")
            if "spectrum" in values:
                values |= {"voltage": None, "filters": {}}
            if isinstance(values.get("spectrum"), str):
                values["spectrum"] = read_numbers(path.parent / values["spectrum"], ("energy", "photons")).tolist()
            return cls(**values).tabulated()
        except tomllib.TOMLDecodeError as error:
            raise CtsdkError(
                f"{path} is not valid TOML: {error}. Write `key = 0.4`, with a decimal point and no unit, in UTF-8."
            ) from None
        except ValidationError as error:
            raise CtsdkError(f"{path}: {explain(error)}.") from None
        except CtsdkError as error:
            raise CtsdkError(f"{path}: {error}") from None

    def changed(self, **values: Any) -> "Scanner":
        """With those of `values` that are not None, checked as a file's are."""
        given = {key: value for key, value in values.items() if value is not None}
        try:
            return Scanner(**self.model_dump(exclude_unset=True) | given) if given else self
        except ValidationError as error:
            raise CtsdkError(re.sub(r"^\w+", r"`\g<0>`", f"{explain(error)}.")) from None

    @property
    def beam_spectrum(self) -> Spectrum:
        if self.spectrum is not None:
            return Spectrum.from_table(np.array(self.spectrum).reshape(-1, 2))
        if self.voltage is None:
            raise CtsdkError("A scanner needs a voltage or a spectrum.")
        return Spectrum.from_tube(self.voltage, self.filters)

    def tabulated(self) -> "Scanner":
        """With the filtered spectrum as a table, so that stores need no tube model to give the same beam."""
        spectrum = self.beam_spectrum
        table = tuple(zip(spectrum.energies, spectrum.shares, strict=True))
        return self.model_copy(update={"spectrum": self.spectrum or table})

    def binned(self, pixels: float) -> "Scanner":
        """A block of so many pixels collects their photons, and their noise."""
        dose = {"photons": min(self.photons * pixels, 1e12), "electronic_noise": self.electronic_noise * pixels**0.5}
        return self if pixels == 1 else self.model_copy(update=dose)

    def views(self, directions: np.ndarray, up: Any = (0, 0, 1)) -> Trajectory:
        """The views with their sources in `directions` from the isocentre."""
        if self.pixel_size is None:
            raise CtsdkError("The scanner has no pixel_size yet. Set one, or plan with a part to fit it to.")
        return Trajectory.facing(
            directions,
            source_distance=self.source_to_isocenter,
            detector_distance=self.source_to_detector,
            pixel_size=self.pixel_size,
            detector_shape=self.detector_shape,
            center=self.isocenter or (0, 0, 0),
            up=up,
        )

    def fitting_pixel_size(self, radius: float) -> float:
        """The pitch at which a ball about the isocentre just fits the detector, with a pixel to spare a side."""
        if radius >= self.source_to_isocenter:
            raise CtsdkError(
                f"The part reaches {radius:.0f} mm from the isocentre, and so would hit the source. Check `units`, "
                "`part_pose` and the scanner's isocenter, or raise its source_to_isocenter."
            )
        half_width = self.source_to_detector * math.tan(math.asin(radius / self.source_to_isocenter))
        pitch = 2 * half_width / max(min(self.detector_shape) - 2, 1)
        scale = 10 ** (2 - math.floor(math.log10(pitch)))
        return math.ceil(pitch * scale) / scale

    def detect(self, transmission: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        """Line integrals as measured: Poisson counts plus electronic noise, or without `random` their means."""
        counts = self.photons * transmission
        if random is not None:
            photon, electronic = random.standard_normal((2, *counts.shape), np.float32)
            # Many photons are as good as normally distributed, which is far quicker to draw.
            drawn, few = np.rint(counts + np.sqrt(counts) * photon), counts < 1000
            drawn[few] = random.poisson(counts[few])
            counts = drawn + self.electronic_noise * electronic
            counts = np.maximum(counts, 0.5)  # a starved pixel stays finite
        return np.log(self.photons / counts).astype(np.float32)

    def weights(self, line_integrals: np.ndarray) -> np.ndarray:
        """One over the variance of each line integral; without electronic noise, the counts."""
        counts = np.float32(self.photons) * np.exp(-np.clip(line_integrals, 0, 60))
        return counts / (1 + np.float32(self.electronic_noise**2) / counts)

    def summary(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"spectrum"})
