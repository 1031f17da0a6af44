"""Tables as people type them, and as programs print them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import ctsdk
from ctsdk._base.tables import read_table
from ctsdk.io.formats.poses import read_angles, read_part_pose, read_views
from truth import free_poses

POSE = np.block([[Rotation.from_rotvec((0.1, 0.2, 0.3)).as_matrix(), np.c_[[1200, -20, 0.5]]], [np.eye(4)[3]]])


@pytest.fixture
def typed(tmp_path):
    def write(text):
        (tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return tmp_path / "table.txt"

    return write


def test_below_a_header_a_hash_is_text(typed):
    table = read_table(typed("# ward 3\ncase,pa\n#12,a.png\n# 13,b.png\n14,#c.png\n"), ["case", "pa"])
    assert table.column("case") == ["#12", "# 13", "14"] and table.column("pa") == ["a.png", "b.png", "#c.png"]


@pytest.mark.parametrize(
    "text",
    [
        "0°\n0.5°\n1°\n",
        "0 °\n0.5 deg\n1 Degrees\n",
        "0 deg\n0.5 deg\n1 deg\n",
        "```\nview,angle\n1,0\n2,0.5\n3,1\nTotal,1.5\n```\n",
        "Angle\n0°\n0,5°\n1°\n",
        "view,angle\n#1,0º\n# paused here\n#2,0.5º\n#3,1º\n",
        "angle\n0\n# 0.25\n0.5\n1\n",
        str(np.array([0, 0.5, 1])),
        repr(np.float32([[0], [0.5], [1]])),
    ],
)
def test_typed_angles(typed, text):
    assert read_angles(typed(text)).tolist() == [0, 0.5, 1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 rad\n0.5 rad\n", "in 'rad'"),
        ("view,angle\n#1,\n#2,5\n", "line 2: angle is empty"),
        ("1,0°\n2,5°\n", "2 cells"),
        ("0°30'\n1°30'\n", "line 2 is '1°30''"),
        (str(np.arange(2000.0)), r"printed with '\.\.\.'"),
        ("[0. nan 1.]", "'nan' is not a number"),
    ],
)
def test_angles_that_cannot_be_read_name_the_cause(typed, text, cause):
    with pytest.raises(ctsdk.CtsdkError, match=cause):
        read_angles(typed(text))


@pytest.mark.parametrize("text", [str(POSE), repr(POSE), repr(np.float32(POSE)), f"# cell 2\npose = {POSE.tolist()}\n"])
def test_a_printed_pose(typed, text):
    np.testing.assert_allclose(read_part_pose(typed(text)), POSE, atol=1e-5)


def test_printed_views_whose_rows_wrap(typed):
    views = free_poses(5, 0, 200, 0.7, (6, 9), 0.3, (30, -20, 10))
    np.testing.assert_allclose(read_views(typed(str(views.vectors)), (6, 9)).vectors, views.vectors, atol=1e-5)
    np.testing.assert_allclose(read_views(typed(repr(views.matrices)), (6, 9)).source, views.source, atol=1e-3)
