"""The page of an inspection shows defects of every kind, whatever an inspector leaves out."""

import numpy as np
import pytest
from matplotlib.contour import ContourSet
from matplotlib.patches import Circle

import ctsdk
from ctsdk.inspection.report import defect_figure
from ctsdk.testing import InspectorContract


@pytest.fixture(scope="module")
def model():
    return ctsdk.Model.from_part(InspectorContract.case()[1])


def test_a_crack_is_outlined_close_up_and_only_a_pore_is_a_ball(model):
    x, y, z = model.grid.coordinates()
    sheet = ctsdk.Volume(-0.3 * ((x**2 + y**2 < 4) & (np.abs(z) < 0.3)), model.grid, None)
    figure = defect_figure(ctsdk.Defect("crack", (0, 0, 0), 1.5, 20, -0.3, sheet, length=4), model)
    assert not figure.findobj(Circle) and len(figure.findobj(ContourSet)) == 6
    assert np.ptp(figure.axes[3].get_xlim()) < 14 < 26 < np.ptp(figure.axes[0].get_xlim())
    assert not defect_figure(ctsdk.Defect("crack", (0, 0, 0), 1.5, 20, -0.3, length=4), model).findobj(Circle)
    assert len(defect_figure(ctsdk.Defect("pore", (0, 0, 0), 1.5, 20, -1), model).findobj(Circle)) == 3


def test_the_page_needs_no_threshold_and_no_map(tmp_path):
    class Terse(ctsdk.Inspector):
        name = "terse"

        def inspect(self, examination):
            return ctsdk.Findings([ctsdk.Defect("missing", (0, 0, 0), 2, 9, -1, length=7.25, depth=1.75)])

    ctsdk.inspect(*InspectorContract.case(), inspector=Terse(), report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<td>7.25</td><td>2.00</td><td>4.19</td><td>1.75</td>" in page
    assert "missing material" in page and "Porosity" in page and "Threshold" not in page
