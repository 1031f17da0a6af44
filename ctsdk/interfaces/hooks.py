"""The hooks of the entry-point group `ctsdk`. They only list classes; behaviour lives in those.

A hook is called when its kind of plugin is first needed, so slow imports belong inside it.
"""

from collections.abc import Iterable

import pluggy

from ctsdk.interfaces.plugin import Plugin

hookspec = pluggy.HookspecMarker("ctsdk")
hookimpl = pluggy.HookimplMarker("ctsdk")
"""Marks a hook: a function `ctsdk_KINDs`, such as `ctsdk_selectors`, that returns a package's plugin classes.

The module that holds it is named in the entry-point group `ctsdk`.

>>> @ctsdk.hookimpl
... def ctsdk_selectors():
...     return []
"""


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


@hookspec
def ctsdk_inspectors() -> Iterable[type[Plugin]]:
    return ()
