"""The built-in plugins pass the suites that `ctsdk.testing` offers. Projectors and trained ones are elsewhere."""

from dataclasses import replace

import pytest

import ctsdk
from ctsdk import testing


class TestArt(testing.ReconstructorContract):
    name = "art"


class TestSirt(testing.ReconstructorContract):
    name = "sirt"


class TestCgls(testing.ReconstructorContract):
    name = "cgls"


class TestFdk(testing.ReconstructorContract):
    name = "fdk"


class TestTv(testing.ReconstructorContract):
    name = "tv"


class TestMbir(testing.ReconstructorContract):
    name = "mbir"


@pytest.mark.filterwarnings("ignore::ctsdk.CtsdkWarning")
class TestAuto(testing.SelectorContract):
    name = "auto"


class TestPulp(testing.SelectorContract):
    name = "pulp"


class TestUniform(testing.SelectorContract):
    name = "uniform"


class TestCircle(testing.SelectorContract):
    name = "circle"


class TestDifference(testing.InspectorContract):
    name = "difference"


@pytest.mark.slow
def test_an_inspector_that_claims_too_much_fails_its_contract():
    class Boasting(ctsdk.Inspector):
        name = "boasting"

        def inspect(self, examination):
            found = ctsdk.create_plugin("inspector", "difference").inspect(examination)
            return replace(found, smallest_visible=found.smallest_visible / 2)

    with pytest.raises(AssertionError, match="It claims to find"):
        testing.InspectorContract().test_pores_of_the_claimed_size_are_found(Boasting())


class TestVqgan(testing.TokenizerContract):
    name = "vqgan"


class TestNifti(testing.FormatContract):
    name = "nifti"


class TestTiff(testing.FormatContract):
    name = "tiff"
