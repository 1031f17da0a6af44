"""Arguments in the loose forms that people give them."""

import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from ctsdk._base.errors import CtsdkError, suggest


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
    except TypeError, ValueError:
        found = []
    if len(found) != len(names.split(",")) or not all(map(math.isfinite, found)):
        raise CtsdkError(f"{flag} takes the numbers {names}, not '{value}'.")
    return found


def keywords(given: Mapping[str, Any], known: type, **defaults: Any) -> SimpleNamespace:
    """The keys of the TypedDict `known` as attributes. One that is not given has its default, or is None."""
    for key in given.keys() - known.__annotations__:
        raise TypeError(f"There is no keyword '{key}'.{suggest(key, known.__annotations__)}")
    return SimpleNamespace(**{**dict.fromkeys(known.__annotations__), **defaults, **given})
