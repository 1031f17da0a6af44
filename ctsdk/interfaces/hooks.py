"""The hooks of the entry-point group `ctsdk`. They only list classes; behaviour lives in those.

A hook is called when its kind of plugin is first needed, so slow imports belong inside it.
"""

from collections.abc import Iterable

import pluggy

from ctsdk.interfaces.plugin import Plugin

hookspec = pluggy.HookspecMarker("ctsdk")
hookimpl = pluggy.HookimplMarker("ctsdk")


@hookspec
def ctsdk_projectors() -> Iterable[type[Plugin]]:
    return ()


@hookspec
def ctsdk_reconstructors() -> Iterable[type[Plugin]]:
    return ()


@hookspec
def ctsdk_selectors() -> Iterable[type[Plugin]]:
    return ()


@hookspec
def ctsdk_tokenizers() -> Iterable[type[Plugin]]:
    return ()


@hookspec
def ctsdk_generators() -> Iterable[type[Plugin]]:
    return ()


@hookspec
def ctsdk_formats() -> Iterable[type[Plugin]]:
    return ()
