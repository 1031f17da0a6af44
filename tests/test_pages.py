"""The report of an inspection and the pages of `view`, also in a real browser."""

import base64
import gzip
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from lxml.html import fromstring

import ctsdk
from commands import run
from ctsdk.testing import InspectorContract

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    values = np.pad(np.ones((20, 24, 40)), 5)
    values[12:16, 12:16, 12:16] = values[12:18, 14:20, 30:36] = 0
    path, volume = (
        tmp_path_factory.mktemp("report") / "report.html",
        ctsdk.Volume(values, ctsdk.Grid(values.shape, 0.5)),
    )
    ctsdk.inspect(volume, criteria={"max_diameter": 3}, part_name="Housing & lid", serial=SCRIPT, report=path)
    return path


def browsed(path, script):
    """What an async script returns in the page, once that has loaded."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    probe = f"""<script type="module">
    const until = async (test) => {{ while (!test()) await new Promise((done) => setTimeout(done, 50)); }};
    const $ = (selector) => [...document.querySelectorAll(selector)];
    console.log("RESULT", JSON.stringify(await (async () => {{ {script} }})()), "END");
    </script>"""
    (page := path.with_suffix(".probed.html")).write_text(path.read_text("utf-8") + probe, "utf-8")
    flags = [
        "--headless", "--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update", "--disable-quic", "--enable-logging=stderr",
        "--virtual-time-budget=60000", *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]  # fmt: skip
    pdf = f"--print-to-pdf={path.with_suffix('.pdf')}"
    command = [browser, *flags, f"--user-data-dir={path.parent / 'profile'}", pdf, page.as_uri()]
    log = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stderr
    assert "Uncaught" not in log
    return json.loads(re.search("RESULT (.*) END", log)[1])


def unpacked(text):
    return gzip.decompress(base64.b64decode(text))


def test_the_report_states_what_a_customer_asks_for(report):
    page = fromstring(report.read_text("utf-8"))
    facts = {row[0].text: row[1].text_content() for row in page.xpath("//table[@class='facts']/tr")}
    assert (facts["Part"], facts["Serial number"]) == ("Housing & lid", SCRIPT) and facts["Date"].startswith("20")
    assert "50 x 34 x 30 voxels of 0.5" in facts["Scan"] and "max_diameter = 3 mm" in facts["Rules"]
    assert facts["Software"].startswith("ctsdk 0.") and "9 times in 10" in facts["Sensitivity"]
    assert [len(card.xpath(".//image")) for card in page.find_class("card")] == [3, 3]
    assert all(link.startswith(("data:", "#")) for link in page.xpath("//@src | //@href"))
    # The outline around the larger pore is a square of 3 mm.
    outline = page.xpath("//div[@class='card']//path[@class='finding']/@d")[0]
    assert np.ptp(np.array(re.findall(r"([\d.]+),([\d.]+)", outline), float), axis=0) == pytest.approx((3, 3), abs=0.3)


def test_in_a_browser_the_report_draws_sorts_and_prints_to_a4(report):
    found = browsed(
        report,
        """await until(() => document.body.dataset.scenes);
        const lengths = () => $(".sortable tbody tr").map((row) => Number(row.cells[5].textContent));
        const clicked = () => ($(".sortable button")[5].click(), lengths());
        const traces = $(".js-plotly-plot").map((plot) => plot._fullLayout.scene._scene.glplot.objects.length);
        return { traces, first: clicked(), second: clicked() };""",
    )
    assert (
        found["traces"] == [5, 1] and found["first"][0] > found["first"][1] and found["second"] == found["first"][::-1]
    )
    sizes = re.findall(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)\]", report.with_suffix(".pdf").read_bytes())
    assert len(sizes) == 2 and np.allclose(np.array(sizes, float) * 25.4 / 72, (210, 297), atol=0.5)


def test_a_scan_has_pictures_whatever_its_inspector_leaves_out(tmp_path):
    class Terse(ctsdk.Inspector):
        name = "terse"

        def inspect(self, examination):
            return ctsdk.Findings([ctsdk.Defect("missing", (0, 0, 0), 2, 9, -1, length=7.25, depth=1.75)])

    ctsdk.inspect(*InspectorContract.case(), inspector=Terse(), report=tmp_path / "page.html")
    page = fromstring(text := (tmp_path / "page.html").read_text("utf-8"))
    cells = [cell.text_content() for cell in page.xpath("//table[@class='sortable']/tbody/tr")[0]]
    assert cells[1] == "missing material" and cells[5:10] == ["7.25", "2.00", "4.19", "", "1.75"]
    assert "Porosity" in text and "Threshold" not in text and len(page.xpath("//image")) == 6


def test_in_a_browser_a_volume_scrolls_and_takes_a_window(tmp_path):
    z, y, x = np.indices((4, 5, 6))
    volume = ctsdk.Volume(100.0 * z + 10 * y + x, ctsdk.Grid.from_origin((4, 5, 6), 2, (0, 0, 0)), notice=SCRIPT)
    found = browsed(
        ctsdk.view(volume, tmp_path / "volume.html"),
        """await until(() => $("#readout")[0].textContent);
        $("canvas")[0].dispatchEvent(new WheelEvent("wheel", { deltaY: 1 }));
        for (const [id, value] of [["#black", 300], ["#white", 351]]) Object.assign($(id)[0], { value }).oninput();
        const pixels = $("canvas")[0].getContext("2d").getImageData(0, 0, 6, 5).data.filter((_, i) => i % 4 === 0);
        return { pixels: [...pixels], readout: $("#readout")[0].textContent, notice: $(".notice")[0].textContent };""",
    )
    assert found["readout"] == "323 at 6, 4, 6 mm" and found["notice"] == SCRIPT
    assert found["pixels"] == (5 * (10 * y + x))[0, ::-1].ravel().tolist()


def test_a_large_volume_is_binned_and_a_scan_keeps_its_views(tmp_path, monkeypatch):
    def shown(path):
        text = path.read_text("utf-8")
        stack = json.loads(re.search("const stack = (.*);", text)[1])
        codes = np.frombuffer(unpacked(fromstring(text).get_element_by_id("codes").text), "<u2")
        return stack["low"] + stack["step"] * codes.reshape(stack["shape"]), stack

    monkeypatch.chdir(tmp_path)
    scan = InspectorContract.case()[0]
    ctsdk.save(scan, "Doe.zarr")
    path = tmp_path / run("view Doe.zarr --json").json["output"]
    assert np.allclose(shown(path)[0], scan.projections, atol=1e-4) and "Doe." not in path.read_text("utf-8")
    monkeypatch.setattr("ctsdk.viewing.stacks.MOST_VALUES", 64)
    values = np.random.default_rng(0).random((8, 8, 9))
    means, stack = shown(ctsdk.view(ctsdk.Volume(values, ctsdk.Grid.from_origin((8, 8, 9), 1, (0, 0, 0))), "a.html"))
    assert np.allclose(means, values[..., :8].reshape(4, 2, 4, 2, 4, 2).mean(axis=(1, 3, 5)), atol=1e-4)
    assert stack["origin"] == [0.5] * 3 and stack["sizes"] == [2] * 3


def test_a_plan_shows_its_poses_around_the_part(tmp_path):
    part, views = InspectorContract.case()[1], ctsdk.testing.free_poses(5, distance=100, pixel=2, shape=(12, 16))
    pose = np.eye(4)
    pose[:3, 3] = 7, 0, 0
    plan = ctsdk.Plan(views, np.array([3, 0]), part_pose=pose, regions=(ctsdk.Ball(1, 2, 3, 2),))
    text = ctsdk.view(plan, tmp_path / "plan.html", object=part).read_text("utf-8")
    scenes = json.loads(unpacked(html.unescape(re.search('data-scenes="(.*?)"', text)[1])))

    def points(trace):
        return np.column_stack([np.frombuffer(base64.b64decode(trace[axis]["bdata"]), "<f4") for axis in "xyz"])

    rig = {trace["name"]: trace for trace in scenes["figures"][1]}
    assert points(rig["sources"]) == pytest.approx(views.source[[3, 0]] - (7, 0, 0), abs=1e-3)
    assert np.linalg.norm(points(rig["regions"]) - (1, 2, 3), axis=1) == pytest.approx(2, abs=1e-3)
    assert np.ptp(points(scenes["part"]), axis=0) == pytest.approx(np.ptp(part.outline, axis=0), abs=1.5)
