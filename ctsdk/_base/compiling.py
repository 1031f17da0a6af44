"""Numba kernels, for the core and for plugins."""

from collections.abc import Callable
from typing import Any

from numba import njit


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `numba.njit(cache=True, **options)` that also works where no folder can be written.

    There, each process compiles the kernel anew.

    Args:
        **options: Those of `numba.njit`, such as `nogil=True`.

    Returns:
        The decorator.

    >>> @ctsdk.jit(nogil=True)
    ... def transmission(line_integral):
    ...     return np.exp(-line_integral)
    >>> transmission(0.0)
    1.0
    """

    options = {"no_cfunc_wrapper": True} | options  # an entry for C, which takes time to compile

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # nothing is compiled yet, so only the search for a cache folder can have failed
            return njit(**options)(function)

    return decorate
