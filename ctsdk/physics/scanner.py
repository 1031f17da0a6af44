"""A scanner: its distances, detector, tube and noise."""

import math
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator, model_validator

from ctsdk._base.errors import CtsdkError, explain, reading, suggest
from ctsdk._base.paths import PathLike
from ctsdk._base.tables import read_numbers
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.materials import Material
from ctsdk.physics.response import Response, response
from ctsdk.physics.spectrum import Spectrum
from ctsdk.physics.spread import Spread

BARE: dict[str, Any] = {"window": {}, "air": 0.0, "scintillator": {}}  # a photon counter that sees `spectrum` itself
PRESETS: dict[str, dict[str, Any]] = {"default": {}, "paper": {"pixel_size": 0.4, **BARE}}
NUMBERS = (  # noqa: SIM905
    "source_to_isocenter source_to_detector pixel_size photons electronic_noise voltage clearance air focal_spot "
    "detector_blur detector_tail detector_tail_width scatter scatter_width tilt_rate"
).split()
ALUMINIUM = Material("Al", 2.7)  # between plastics and steel in how it hardens a beam
FWHM = math.sqrt(8 * math.log(2))  # of a Gaussian, in standard deviations

Length = Annotated[float, Field(gt=0, le=1e6)]
_LENGTH: TypeAdapter[float] = TypeAdapter(Length)
Elevation = Annotated[float, Field(ge=-90, le=90)]
Azimuth = Annotated[float, Field(ge=-360, le=360)]
Cone = tuple[Azimuth, Elevation, Annotated[float, Field(gt=0, le=180)]]  # its axis, and the angle from there to its rim
Count = Annotated[int, Field(ge=1, le=16384)]


class Scanner(BaseModel):
    """A rig: its distances, limits, tube and detector. The fields are the keys of a scanner file; lengths are in mm.

    With N(E) the photons behind the filters, window and air, and q(E) the share that the scintillator stops, a ray
    through the lengths L of materials with the attenuations μ gives the signal, over that in air,

        T = Σ N q E exp(-Σ μ L) / Σ N q E

    The focal spot blurs T, and scatter adds a haze. Then come the photon noise, the detector's blur and the
    electronic noise.

    Args:
        source_to_isocenter: From the focal spot to the point that the views turn about. Two are the nearest and the
            farthest of a range to choose from.
        source_to_detector: From the focal spot to the detector.
        isocenter: That point in the rig's frame. None is the centre of the part.
        detector_shape: Rows and columns.
        pixel_size: The detector's pitch. None fits it to the part.
        allow_overflow: Whether the part may be larger than the detector shows.
        elevation: The lowest and the highest that the source can go, in degrees.
        azimuth: The source's range in degrees, anticlockwise from the first to the second.
        tilt_rate: The most degrees by which an orbit's elevation changes for each degree of azimuth.
        blocked: Cones that source and detector must stay out of, as azimuth, elevation and half angle.
        clearance: The least distance from the part to the source and the detector.
        photons: Those that a pixel detects in air.
        electronic_noise: Its standard deviation, in mean photons in air.
        voltage: Of a tungsten tube, in kV. It and `filters` matter only without `spectrum`.
        filters: Thicknesses by material.
        spectrum: Rows of keV and photons, behind the filters. With it, `window`, `air` and `scintillator` apply only
            if they are given too.
        window: The tube's window and the detector's cover, as thicknesses by material.
        air: The length of air in the beam.
        scintillator: Its material and thickness. An empty one is an ideal photon counter.
        focal_spot: Its full width at half maximum.
        detector_blur: The standard deviation of the detector's point spread, on the detector.
        detector_tail: The share of the signal that the detector spreads further.
        detector_tail_width: The standard deviation of that tail.
        scatter: Scattered over direct signal behind a wide plate, for each unit of its line integral.
        scatter_width: The standard deviation over which scatter spreads on the detector.

    Examples:
        >>> rig = ctsdk.Scanner(voltage=160, filters={"Cu": 1}, detector_blur=0.15, scatter=0.1)
        >>> rig.scintillator
        {'CsI': 0.6}
        >>> ctsdk.Scanner(spectrum=[(60, 1), (100, 3)]).scintillator
        {}
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    source_to_isocenter: Length | tuple[Length, Length] = 3000
    source_to_detector: Length = 4000
    isocenter: tuple[float, float, float] | None = None  # in the rig's frame
    detector_shape: tuple[Count, Count] = (375, 375)  # rows, columns
    pixel_size: Length | None = None
    allow_overflow: bool = False  # whether the part may be larger than the detector shows
    elevation: tuple[Elevation, Elevation] = (-90, 90)  # of the source, in degrees
    azimuth: tuple[Azimuth, Azimuth] = (-180, 180)  # anticlockwise from the first to the second
    tilt_rate: float = Field(default=1, ge=0, le=100)
    blocked: tuple[Cone, ...] = Field(default=(), max_length=1000)  # for source and detector alike
    clearance: Annotated[float, Field(ge=0, le=1e6)] | None = None  # from the part to the source and the detector
    photons: float = Field(default=50_000, ge=1, le=1e12)  # per pixel, in air
    electronic_noise: float = Field(default=3, ge=0)  # its standard deviation, in photons
    voltage: float | None = Field(default=225, ge=10, le=500)  # kV; this and the filters matter only without a spectrum
    filters: dict[str, Annotated[float, Field(ge=0)]] = {"Cu": 0.5}
    spectrum: tuple[tuple[float, float], ...] | None = Field(default=None, repr=False)  # keV and photons, filtered
    # These three act on `spectrum` and are never part of it, so that tabulating cannot apply them twice.
    window: dict[str, Annotated[float, Field(ge=0, le=1000)]] = {"Be": 0.8, "C": 1.0}
    air: float = Field(default=1000, ge=0, le=1e5)
    scintillator: dict[str, Annotated[float, Field(ge=1e-4, le=1000)]] = Field(default={"CsI": 0.6}, max_length=1)
    focal_spot: float = Field(default=0, ge=0, le=20)
    detector_blur: float = Field(default=0, ge=0, le=20)
    detector_tail: float = Field(default=0, ge=0, le=0.5)
    detector_tail_width: Length = 2
    scatter: float = Field(default=0, ge=0, le=2)
    scatter_width: Length = 30

    @model_validator(mode="before")
    @classmethod
    def _own_spectrum_is_bare(cls, values: Any) -> Any:
        return BARE | values if isinstance(values, dict) and values.get("spectrum") is not None else values

    @field_validator("window", "scintillator", mode="before")
    @classmethod
    def _layers(cls, value: Any) -> Any:
        if not isinstance(value, Mapping) or any(isinstance(mm, bool) for mm in value.values()):
            raise ValueError("give a material and its thickness in mm, such as { CsI = 0.6 }, or {} for none")
        return value

    @field_validator(*NUMBERS, mode="before")
    @classmethod
    def _no_truth_values(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("must be a number")
        return value

    @field_validator("source_to_isocenter", mode="wrap")
    @classmethod
    def _one_or_a_range(cls, value: Any, checked: Callable[[Any], Any]) -> Any:
        if not isinstance(value, list | tuple):
            return _LENGTH.validate_python(value)  # the union's errors would name both of its forms
        if len(value) != 2 or any(isinstance(end, bool) for end in value):
            raise ValueError("give one distance, or the nearest and the farthest, such as [150, 300]")
        near, far = map(_LENGTH.validate_python, value)
        if near > far:
            raise ValueError("give the nearest distance first")
        return checked((near, far))

    @field_validator("elevation")
    @classmethod
    def _low_then_high(cls, value: tuple[float, float]) -> tuple[float, float]:
        if value[0] > value[1]:
            raise ValueError("give the lowest angle first")
        return value

    @model_validator(mode="after")
    def _detector_behind_part(self) -> Self:
        if self.source_to_detector <= self.source_distances[1]:
            raise ValueError(
                f"source_to_detector ({self.source_to_detector:g}) must be larger than "
                f"source_to_isocenter ({self.source_distances[1]:g})"
            )
        return self

    @classmethod
    def load(cls, source: PathLike | Scanner | None) -> Scanner:
        """The scanner that `scanner=` names anywhere in ctsdk.

        Args:
            source: A TOML file, the preset "default" or "paper", a scanner, or None for the default.

        Returns:
            The scanner. That of a file is `tabulated`.

        Examples:
            >>> ctsdk.Scanner.load("paper").pixel_size
            0.4
        """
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
            scanner = cls(**values).tabulated()
            scanner.response  # noqa: B018 (an unknown material is refused here, with the file's name)
            return scanner
        except tomllib.TOMLDecodeError as error:
            raise CtsdkError(
                f"{path} is not valid TOML: {error}. Write `key = 0.4`, with a decimal point and no unit, in UTF-8."
            ) from None
        except ValidationError as error:
            raise CtsdkError(f"{path}: {explain(error)}.") from None
        except CtsdkError as error:
            raise CtsdkError(f"{path}: {error}") from None

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> Scanner:
        """The scanner in a store's header.

        Args:
            values: Its keys. Version 0.1.0 wrote no window, air or scintillator, and modelled none.

        Returns:
            The scanner, with the beam that it had when it was stored.
        """
        return cls(**{**BARE, **values})

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Pydantic's unchecked copy. A new `spectrum` gets no window, air or scintillator that was not asked for."""
        if update and update.get("spectrum") is not None:
            update = {key: BARE[key] for key in BARE.keys() - self.model_fields_set} | dict(update)
        return super().model_copy(update=update, deep=deep)

    def changed(self, **values: Any) -> Scanner:
        """A copy with other values, which are checked as a file's are.

        Args:
            **values: Keys of the scanner. Those that are None are left as they are.

        Returns:
            The changed scanner.

        Examples:
            >>> ctsdk.Scanner().changed(focal_spot=0.4, photons=None).focal_spot
            0.4
        """
        given = {key: value for key, value in values.items() if value is not None}
        try:
            return Scanner(**self.model_dump(exclude_unset=True) | given) if given else self
        except ValidationError as error:
            raise CtsdkError(re.sub(r"^\w+", r"`\g<0>`", f"{explain(error)}.")) from None

    @property
    def source_distances(self) -> tuple[float, float]:
        """The nearest and the farthest that the source can be from the isocentre.

        Examples:
            >>> ctsdk.Scanner(source_to_isocenter=(150, 300)).source_distances
            (150.0, 300.0)
        """
        given = self.source_to_isocenter
        return given if isinstance(given, tuple) else (given, given)

    @property
    def _filtered_spectrum(self) -> Spectrum:
        if self.spectrum is not None:
            return Spectrum.from_table(np.array(self.spectrum).reshape(-1, 2))
        if self.voltage is None:
            raise CtsdkError("A scanner needs a voltage or a spectrum.")
        return Spectrum.from_tube(self.voltage, self.filters)

    @property
    def response(self) -> Response:
        """Each energy's share of the detector's signal and of its noise."""
        absorbers = (*self.window.items(), *([("air", self.air)] if self.air else []))
        return response(self._filtered_spectrum, absorbers, tuple(self.scintillator.items()))

    @property
    def beam_spectrum(self) -> Spectrum:
        """The `energies` in keV, and their `shares` of the detector's signal in air.

        Examples:
            >>> ctsdk.Scanner(spectrum=[(60, 1), (100, 3)]).beam_spectrum.shares
            (0.25, 0.75)
        """
        return self.response.signal

    def tabulated(self) -> Scanner:
        """The same scanner, so described that stores need no tube model to give the same beam.

        Returns:
            A copy whose `spectrum` is the tube's behind its filters. Window, air and scintillator stay keys.
        """
        spectrum = self._filtered_spectrum
        table = tuple(zip(spectrum.energies, spectrum.shares, strict=True))
        return self.model_copy(update={key: getattr(self, key) for key in BARE} | {"spectrum": self.spectrum or table})

    def binned(self, pixels: float) -> Scanner:
        """The dose of blocks of pixels. Blur and scatter are in mm, and so stay.

        Args:
            pixels: How many pixels make a block.

        Returns:
            A scanner whose pixel collects their photons, and their electronic noise.

        Examples:
            >>> block = ctsdk.Scanner(photons=1000, electronic_noise=3).binned(4)
            >>> block.photons, block.electronic_noise
            (4000.0, 6.0)
        """
        dose = {"photons": min(self.photons * pixels, 1e12), "electronic_noise": self.electronic_noise * pixels**0.5}
        return self if pixels == 1 else self.model_copy(update=dose)

    def views(self, directions: np.ndarray, up: Any = (0, 0, 1)) -> Trajectory:
        """The views of this scanner from some directions, at its farthest source distance. It needs a `pixel_size`.

        Args:
            directions: (n, 3) vectors from the isocentre towards the sources.
            up: The direction that is up in the images.

        Returns:
            The views, in the rig's frame.

        Examples:
            >>> ctsdk.Scanner.load("paper").views(np.eye(3)).shape
            (3, 375, 375)
        """
        if self.pixel_size is None:
            raise CtsdkError("The scanner has no pixel_size yet. Set one, or plan with a part to fit it to.")
        return Trajectory.facing(
            directions,
            source_distance=self.source_distances[1],
            detector_distance=self.source_to_detector,
            pixel_size=self.pixel_size,
            detector_shape=self.detector_shape,
            center=self.isocenter or (0, 0, 0),
            up=up,
        )

    def fitting_pixel_size(self, radius: float) -> float:
        """The pitch at which a ball about the isocentre just fits the detector, with a pixel to spare a side.

        Args:
            radius: The ball's, in mm.

        Returns:
            The pitch in mm, rounded up to three digits.

        Examples:
            >>> ctsdk.Scanner().fitting_pixel_size(50)
            0.358
        """
        if radius >= self.source_distances[1]:
            raise CtsdkError(
                f"The part reaches {radius:.0f} mm from the isocentre, and so would hit the source. Check `units`, "
                "`part_pose` and the scanner's isocenter, or raise its source_to_isocenter."
            )
        half_width = self.source_to_detector * math.tan(math.asin(radius / self.source_distances[1]))
        pitch = 2 * half_width / max(min(self.detector_shape) - 2, 1)
        scale = 10 ** (2 - math.floor(math.log10(pitch)))
        return math.ceil(pitch * scale) / scale

    def spread(self, views: Trajectory, point: ArrayLike) -> Spread:
        """The blur and the scatter in some views. At the magnification M, the focal spot is M - 1 times as wide.

        Args:
            views: They give the pixels, which may be binned, and the magnifications.
            point: Where the part is, in the frame of the views.

        Returns:
            What applies them to an image of one of the views, as `spread[view]`.
        """
        depths = np.abs(views.project(point)[1][:, 0]).clip(1e-6)
        return Spread(
            np.linalg.norm([views.v, views.u], axis=2).T, self.focal_spot / FWHM * np.abs(1 / depths - 1),
            self.detector_blur, self.detector_tail, self.detector_tail_width, self.scatter, self.scatter_width,
        )  # fmt: skip

    def gains(self, line_integrals: np.ndarray, material: Material | None = None) -> np.ndarray | float:
        """The photon noise's variance over the signal: 1 for a counter, and more for a scintillator.

            gain = Σ n E² / (Σ n E x the mean of E in air), with n the photons that are detected behind the part

        Args:
            line_integrals: As measured.
            material: What hardened the beam. The default is aluminium.

        Returns:
            The gain of each line integral, or 1 for all.
        """
        return self.response.gains(line_integrals, material or ALUMINIUM) if self.scintillator else 1.0

    def detect(
        self,
        transmission: np.ndarray,
        random: np.random.Generator | None,
        gains: np.ndarray | float | None = None,
        blur: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """Line integrals as measured.

            -ln((blur(gain x Poisson(photons x transmission / gain)) + electronic noise) / photons)

        Args:
            transmission: The signal that arrives, over that in air.
            random: The source of the noise, or None for no noise.
            gains: Those of the rays, if they are known better than `gains` gives them.
            blur: What the detector does to the signal with its photon noise, such as `spread[view].recorded`.

        Returns:
            The line integrals, as float32.

        Examples:
            >>> ctsdk.Scanner().detect(np.exp([-1.0, -2.0]), None).tolist()
            [1.0, 2.0]
        """
        counts = self.photons * transmission
        if random is not None:
            photon, electronic = random.standard_normal((2, *counts.shape), np.float32)
            if self.scintillator:
                gains = self.gains(-np.log(np.maximum(transmission, 1e-30))) if gains is None else gains
                counts = counts / gains
            # Many photons are as good as normally distributed, which is far quicker to draw.
            drawn, few = np.rint(counts + np.sqrt(counts) * photon), counts < 1000
            drawn[few] = random.poisson(counts[few])
            counts = drawn * gains if self.scintillator else drawn
        counts = counts if blur is None else blur(counts)
        if random is not None:
            counts = np.maximum(counts + self.electronic_noise * electronic, 0.5)  # a starved pixel stays finite
        return np.log(self.photons / counts).astype(np.float32)

    def weights(self, line_integrals: np.ndarray, material: Material | None = None) -> np.ndarray:
        """One over the variance of each line integral p, at low frequencies, where the detector's blur leaves it.

            weight = n² / (gain n + electronic_noise²), with n = photons x exp(-p)

        Args:
            line_integrals: As measured.
            material: What hardened the beam, for `gains`.

        Returns:
            The weights. For a counter without electronic noise, they are the counts.

        Examples:
            >>> counter = ctsdk.Scanner(photons=1000, electronic_noise=0, scintillator={})
            >>> counter.weights(np.log([1, 4])).round().tolist()
            [1000.0, 250.0]
        """
        counts = np.float32(self.photons) * np.exp(-np.clip(line_integrals, 0, 60))
        return counts / (self.gains(line_integrals, material) + np.float32(self.electronic_noise**2) / counts)

    def summary(self) -> dict[str, Any]:
        """The keys as JSON values, without the table of the spectrum."""
        return self.model_dump(mode="json", exclude={"spectrum"})
