"""The SDK's messages name keywords, such as `voxel_size=0.2`. On the command line those are flags."""

import re
from typing import Any

KEYWORD = re.compile(r"`([a-z_]+)(?:=([^`]*))?`")
RENAMED = {"k": "-k", "options": "--set", "uses": "--use", "models": "--model", "plugins": "--plugin"}


def _flags(command: Any) -> set[str]:
    own = {flag for parameter in command.params for flag in parameter.opts}
    return own.union(*map(_flags, getattr(command, "commands", {}).values()))


def with_flags(message: object, command: Any) -> str:
    """`message` in the words of `command` and its subcommands."""

    def flag(found: re.Match[str]) -> str:
        name = RENAMED.get(found[1], "--" + found[1].replace("_", "-"))
        value = re.sub(r"^\{'(.*)': (.*)\}$", r"\1=\2", found[2] or "True").strip("'")
        return found[0] if name not in _flags(command) else name if value == "True" else f"{name} {value}"

    return KEYWORD.sub(flag, str(message))
