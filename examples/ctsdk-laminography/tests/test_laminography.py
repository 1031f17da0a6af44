import numpy as np

import ctsdk
import ctsdk.testing


class TestLaminography(ctsdk.testing.SelectorContract):
    name = "laminography"


def test_the_sources_lie_on_a_cone_about_the_plates_normal():
    fractions = np.zeros((1, 20, 6, 24), np.float32)
    fractions[:, 1:-1, 2:-2, 1:-1] = 1  # thin along y
    plate = ctsdk.Part(fractions, ctsdk.Grid((20, 6, 24), 2), (ctsdk.Material.parse("Al"),))
    rig, slant = ctsdk.Scanner(detector_shape=(40, 40)), {"laminography.slant": 60}
    plan = ctsdk.select(
        plate, 8, selector="laminography", scanner=rig, candidates=50, defect_size=8, options=slant, predict=False
    )
    np.testing.assert_allclose(np.abs(plan.views.directions((0, 0, 0))[:, 1]), 0.5, atol=1e-3)
