"""One suite over every projector: for real where there is a GPU, and always on the stand-ins."""

import pytest

from ctsdk.testing import ProjectorContract


class TestCpu(ProjectorContract):
    name = "cpu"


@pytest.mark.gpu
class TestAstra(ProjectorContract):
    name = "astra"


@pytest.mark.gpu
class TestTigre(ProjectorContract):
    name = "tigre"


@pytest.mark.usefixtures("pretend")
class TestAstraOnStandIns(ProjectorContract):
    name = "astra"


@pytest.mark.usefixtures("pretend")
class TestTigreOnStandIns(ProjectorContract):
    name = "tigre"
