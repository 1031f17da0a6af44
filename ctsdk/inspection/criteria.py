"""Acceptance rules, and their file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ctsdk._base.errors import CtsdkError, explain, naming, reading, suggest, warn
from ctsdk._base.paths import PathLike
from ctsdk._base.tables import read_text
from ctsdk.geometry.ball import Ball, balls

MOST_ZONES = 200

Millimetres = Annotated[float | None, Field(ge=0, strict=True, allow_inf_nan=False)]


def _ball(value: Any) -> Ball:
    if len(found := balls(value, "a zone")) != 1:
        raise CtsdkError("a zone is one ball, such as [16, -8, 6, 5]")
    return found[0]


class Limits(BaseModel):
    """In mm, and `max_porosity` in percent. None is no limit."""

    model_config = ConfigDict(frozen=True)

    ignore_below: Millimetres = None
    max_diameter: Millimetres = None
    max_length: Millimetres = None
    max_porosity: Annotated[Millimetres, Field(le=100)] = None
    min_spacing: Millimetres = None
    min_depth: Millimetres = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, written: Any) -> Any:
        if not isinstance(written, Mapping):
            return written
        values = {str(key).lower().replace("-", "_"): value for key, value in written.items()}
        if len(values) < len(written):
            raise ValueError("a key is given twice")
        for key in sorted(values.keys() - cls.model_fields):
            known = cls.model_fields
            raise ValueError(f"unknown key '{key}'.{suggest(key, known)} The keys: {', '.join(known)}")
        return values

    def stated(self) -> dict[str, float]:
        return {key: value for key in Limits.model_fields if (value := getattr(self, key)) is not None}


class Zone(Limits):
    roi: Annotated[Ball, BeforeValidator(_ball)]
    name: str = ""


class Criteria(Limits):
    zone: Annotated[
        list[Zone],
        BeforeValidator(lambda zones: [zones] if isinstance(zones, Mapping) else zones),
        Field(max_length=MOST_ZONES),
    ] = []

    def zones(self) -> list[Zone]:
        """Each with a name, and with the general limits that it does not replace. Porosity is not handed down."""
        general = self.stated() | {"max_porosity": None}
        return [
            zone.model_copy(update=general | zone.stated() | {"name": zone.name or f"zone {number}"})
            for number, zone in enumerate(self.zone, 1)
        ]


def load_criteria(source: PathLike | Mapping[str, Any] | None) -> Criteria | None:
    """From a TOML file, or from the same keys."""
    if source is None:
        return None
    if isinstance(source, Mapping):
        return _checked(source)
    text = read_text(Path(source), "a file of acceptance rules in TOML")
    with reading(source, "a file of acceptance rules in TOML"), naming(source):
        if not text.strip():  # as a failed copy leaves it; it would accept every pore
            raise CtsdkError("it is empty. Write a limit into it, such as `max_diameter = 2`.")
        try:
            return _checked(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise CtsdkError(f"not valid TOML: {error}. Write `max_diameter = 0.4`, with no unit.") from None


def _checked(values: Mapping[str, Any]) -> Criteria:
    try:
        criteria = Criteria.model_validate(values)
    except ValidationError as error:
        raise CtsdkError(f"in the `criteria`, {explain(error)}.") from None
    if not any(limits.stated() for limits in (criteria, *criteria.zone)):
        warn("The `criteria` set no limit, so any pore, cluster or inclusion is accepted.")
    return criteria
