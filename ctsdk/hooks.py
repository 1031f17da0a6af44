"""The hooks of the entry-point group `ctsdk`. They only list classes; behaviour lives in those.

A hook is called when its kind of plugin is first needed, so slow imports belong inside it.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import ctsdk

hookspec = pluggy.HookspecMarker("ctsdk")
hookimpl = pluggy.HookimplMarker("ctsdk")


@hookspec
def ctsdk_projectors() -> "Iterable[type[ctsdk.Projector]]":
    return ()


@hookspec
def ctsdk_reconstructors() -> "Iterable[type[ctsdk.Reconstructor]]":
    return ()


@hookspec
def ctsdk_selectors() -> "Iterable[type[ctsdk.Selector]]":
    return ()


@hookspec
def ctsdk_tokenizers() -> "Iterable[type[ctsdk.Tokenizer]]":
    return ()


@hookspec
def ctsdk_generators() -> "Iterable[type[ctsdk.Generator]]":
    return ()


@hookspec
def ctsdk_formats() -> "Iterable[type[ctsdk.Format]]":
    return ()
