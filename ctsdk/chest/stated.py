"""What a user can state about radiographs, in place of what framing would find."""

import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, Literal, TypedDict

from ctsdk._base.arguments import keywords
from ctsdk._base.errors import CtsdkError

Polarity = Literal["bone-bright", "bone-dark"]
Side = Literal["left", "right"]


class RadiographSettings(TypedDict, total=False):
    """The keywords that `generate`, `generate_cases` and `frame` share. Each is found from the image if it is left out.

    >>> pa, _ = ctsdk.chest.example_radiographs()
    >>> ctsdk.chest.frame(pa, patient_left="left").changes
    ['the PA was mirrored']
    """

    polarity: Polarity | None
    """How the radiographs show bone."""
    lateral_polarity: Polarity | None
    """The lateral's, if it differs."""
    patient_left: Side | None
    """The side of the frontal image on which the patient's left lies. It is usually "right"."""
    lateral_faces: Side | None
    """The side of the lateral image on which the breastbone lies."""
    lateral_pixel_size: float | None
    """The lateral's, in mm at the patient."""
    ap_ratio: bool
    """Give the cardiothoracic ratio of an AP view too, although it magnifies the heart."""


def _is(name: str, value: str | None, yes: str, no: str) -> bool | None:
    if value is not None and value.lower() not in (yes, no):
        raise CtsdkError(f"`{name}` must be {no} or {yes}, not '{value}'.")
    return None if value is None else value.lower() == yes


def read_stated(settings: Mapping[str, Any], pixel_size: float | None) -> SimpleNamespace:
    """The checked settings, with `inverted` and `mirrored` by view."""
    stated = keywords(settings, RadiographSettings)
    for name, size in (("pixel_size", pixel_size), ("lateral_pixel_size", stated.lateral_pixel_size)):
        if size is not None and not 0 < size < math.inf:
            raise CtsdkError(f"`{name}` must be above 0 mm, not {size}.")
    stated.inverted = {
        "pa": _is("polarity", stated.polarity, "bone-dark", "bone-bright"),
        "lateral": _is("lateral_polarity", stated.lateral_polarity or stated.polarity, "bone-dark", "bone-bright"),
    }
    stated.mirrored = {
        "pa": _is("patient_left", stated.patient_left, "left", "right"),
        "lateral": _is("lateral_faces", stated.lateral_faces, "right", "left"),
    }
    return stated
