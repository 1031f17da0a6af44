"""What every plugin has: a kind, a name and validated options."""

import copy
from abc import ABC
from annotationlib import Format, get_annotations
from collections.abc import Mapping
from functools import wraps
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ctsdk._base.errors import CtsdkError, explain


class Options(BaseModel):
    """A plugin's options, as a frozen pydantic model. Users give them as `options={"NAME.KEY": VALUE}`.

    Unknown keys are refused.

    >>> class Smoothing(ctsdk.Options):
    ...     width: float = 1.0
    >>> Smoothing(width="2.5").width
    2.5
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Plugin(ABC):
    """The base of every kind of plugin. An object works wherever the name of an installed plugin does.

    A subclass sets its `name`, and declares its options by annotation: `options: MyOptions`.

    Args:
        **options: Values for the fields of its `Options`.

    >>> class Smoothing(ctsdk.Options):
    ...     width: float = 1.0
    >>> class Mine(ctsdk.Plugin):
    ...     name = "mine"
    ...     options: Smoothing
    >>> Mine(width=2).changed(width=3).options
    Smoothing(width=3.0)
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    options: Options
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Options for purposes that the core names, so that it need not know them. Each kind lists its purposes."""
    is_loaded = False  # whether `load` has been called, in the kinds that have it

    def __init__(self, **options: Any) -> None:
        self._configure(options)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if load := vars(cls).get("load"):

            @wraps(load)
            def noted(self: Plugin, *arguments: Any, **named: Any) -> None:
                load(self, *arguments, **named)
                self.is_loaded = True

            cls.load = noted  # type: ignore[attr-defined]

    def _configure(self, options: Mapping[str, Any]) -> None:
        try:
            self.options = self.options_type()(**options)
        except ValidationError as error:
            known = ", ".join(self.options_type().model_fields) or "none"
            raise CtsdkError(f"{self.name}.{explain(error)}. The options of {self.name}: {known}.") from None

    def changed(self, **options: Any) -> Self:
        """A copy with these options in place of its own, or itself if there are none."""
        if options:
            self = copy.copy(self)
            self._configure(self.options.model_dump(exclude_unset=True) | options)
        return self

    def variant(self, purpose: str) -> Self:
        """The plugin as its `variants` set it up for a purpose."""
        return self.changed(**self.variants.get(purpose, {}))

    @classmethod
    def options_type(cls) -> type[Options]:
        """The class of its options."""
        owner = next(base for base in cls.__mro__ if "options" in get_annotations(base, format=Format.FORWARDREF))
        return get_annotations(owner, eval_str=True)["options"]

    @classmethod
    def unavailable(cls) -> str | None:
        """Why the plugin cannot run on this machine, if it cannot."""
        return None

    def fault(self, what: str) -> CtsdkError:
        """The error to raise when the plugin gave `what`, which breaks its interface's contract."""
        return CtsdkError(f"The {self.kind} '{self.name}' is faulty: it gave {what}.")


class ModelPlugin(Plugin):
    """A plugin of a kind that may work with a trained model."""

    def load(self, model: Path | None = None, device: str | None = None) -> None:
        """Get ready to work on `device` with a trained model's folder, or else with the plugin's own weights."""
        if model is not None:
            raise CtsdkError(f"The {self.kind} {self.name} takes no trained model; leave out `model`.")
