"""The built-in plugins pass the suites that `ctsdk.testing` offers. Projectors and trained ones are elsewhere."""

import pytest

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


class TestVqgan(testing.TokenizerContract):
    name = "vqgan"


class TestNifti(testing.FormatContract):
    name = "nifti"


class TestTiff(testing.FormatContract):
    name = "tiff"
