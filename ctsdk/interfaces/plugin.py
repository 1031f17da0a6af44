"""What every plugin has: a kind, a name and validated options."""

from abc import ABC
from inspect import get_annotations
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ctsdk.errors import CtsdkError, explain


class Options(BaseModel):
    """A plugin's options, as given by `--set NAME.KEY=VALUE`. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Plugin(ABC):
    """A subclass declares its options by annotation: `options: MyOptions`."""

    kind: ClassVar[str]
    name: ClassVar[str]
    options: Options

    def __init__(self, **options: Any) -> None:
        try:
            self.options = self.options_type()(**options)
        except ValidationError as error:
            known = ", ".join(self.options_type().model_fields) or "none"
            raise CtsdkError(f"{self.name}.{explain(error)}. The options of {self.name}: {known}.") from None

    @classmethod
    def options_type(cls) -> type[Options]:
        owner = next(base for base in cls.__mro__ if "options" in get_annotations(base))
        return get_annotations(owner, eval_str=True)["options"]

    @classmethod
    def unavailable(cls) -> str | None:
        """Why the plugin cannot run on this machine, if it cannot."""
        return None

    def fault(self, what: str) -> CtsdkError:
        """The error to raise when the plugin gave `what`, which breaks its interface's contract."""
        return CtsdkError(f"The {self.kind} '{self.name}' is faulty: it gave {what}.")
