"""The contract of each interface as a pytest suite, which the built-in plugins pass too.

Subclass one in a test file, and name the plugin:

    class TestMine(ctsdk.testing.SelectorContract):
        name = "mine"
"""

import sys

import lazy_loader

if "pytest" in sys.modules:  # so that a failed assertion shows its values
    sys.modules["pytest"].register_assert_rewrite(
        *(f"{__name__}.{name}" for name in ("contracts", "inspectors", "projectors"))
    )

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
