"""Arguments in the loose forms that people give them."""

import math
from typing import Any

from ctsdk._base.errors import CtsdkError


def listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def numbers(value: Any, names: str, flag: str) -> list[float]:
    """The finite numbers `names` ("X,Y,Z"), from a sequence or from text such as "1, 2, 3" or "1,5; 2; 3"."""
    parts = value
    if isinstance(value, str):
        text = value.strip(" ()[]")
        parts = text.replace(",", ".").split(";") if ";" in text else text.split("," if "," in text else None)
    try:
        found = [float(part) for part in parts]
    except (TypeError, ValueError):
        found = []
    if len(found) != len(names.split(",")) or not all(map(math.isfinite, found)):
        raise CtsdkError(f"{flag} takes the numbers {names}, not '{value}'.")
    return found
