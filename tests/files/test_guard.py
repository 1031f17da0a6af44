"""A command changes nothing but its own outputs, and no output holds the name of a file that may be a patient's."""

import gzip
import os
import shutil
import tempfile
import zipfile
from contextlib import chdir, suppress
from pathlib import Path

import fsspec
import nibabel
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import ctsdk
from commands import run

GRID = ctsdk.Grid((3, 4, 5), 0.5)
VOLUME, OTHER = (ctsdk.Volume(np.random.default_rng(seed).random(GRID.shape, "f4"), GRID) for seed in (0, 1))

STEMS = st.sampled_from(["a1", "a[1]", "a?", "a*", "é b", "{a,b}", "a1.zarr"])
ENDS = st.sampled_from([".zarr", ".zarr", ".vgi", ".vol", ".tif", ".dcm"])
NAMES = st.builds(str.__add__, STEMS, ENDS)
STRANGERS = st.sampled_from(["notes.txt", "model.json", "zarr.json", "labels/0/zarr.json", "0/c/notes", "ctsdk-1.txt"])
SPELLINGS = ["{name}", "./{name}", "{root}/{name}", "file://{root}/{name}", "local://{root}/{name}", "link/{name}"]
SPELLINGS += ["sub/../{name}"]


def files_under(root):
    return {
        Path(folder, name).relative_to(root): Path(folder, name).read_bytes()
        for folder, _, names in os.walk(root)
        for name in names
    }


def with_companion(name):
    return {name, *(name[:-4] + end for end in (".vgi", ".vol") if name.endswith((".vgi", ".vol")))}


@settings(max_examples=150)
@given(st.data(), st.lists(NAMES, min_size=1, max_size=3), st.booleans())
def test_a_command_changes_nothing_but_its_own_outputs(data, names, force):
    with tempfile.TemporaryDirectory() as root, chdir(root):
        Path("sub").mkdir()
        Path("link").symlink_to(root)
        for name in names:
            ctsdk.save(VOLUME if name == names[0] else OTHER, name, force=True)
        output, strange = data.draw(st.sampled_from(names) | NAMES), False
        if output != names[0] and output.endswith((".zarr", ".dcm")) and data.draw(st.booleans()):
            stranger, strange = Path(output, data.draw(STRANGERS)), True
            stranger.parent.mkdir(parents=True, exist_ok=True)
            stranger.write_text('{"mine": 1}')
        source, target = (
            data.draw(st.sampled_from(SPELLINGS if name.endswith(".zarr") else SPELLINGS[:3])).format(
                root=root, name=name
            )
            for name in (names[0], output)
        )
        before, expected, existed = (
            files_under(root),
            ctsdk.load(names[0]).data,
            any(map(os.path.exists, with_companion(output))),
        )
        if strange or with_companion(output) & with_companion(names[0]) or (existed and not force):
            with pytest.raises(ctsdk.CtsdkError, match=r"an input|is kept|exists"):
                ctsdk.export(source, target, force=force)
            assert files_under(root) == before
            return
        ctsdk.export(source, target, force=force)
        np.testing.assert_allclose(ctsdk.load(output).data, expected, atol=1e-4)
        after = files_under(root)
        assert {path.parts[0] for path in {*before, *after} if before.get(path) != after.get(path)} <= with_companion(
            output
        )


@given(st.data(), st.lists(STEMS, min_size=1, max_size=4, unique=True), st.booleans())
def test_nor_does_it_at_a_url(data, stems, force):
    files, forms = fsspec.filesystem("memory"), st.sampled_from(["memory://g/{}.zarr", "memory:///g/{}.zarr/"])
    with tempfile.TemporaryDirectory() as root, chdir(root):
        for name in files.find("/g"):
            files.rm_file(name)
        for stem in stems:
            ctsdk.save(VOLUME if stem == stems[0] else OTHER, f"memory://g/{stem}.zarr")
        output, strange = data.draw(STEMS), data.draw(st.booleans())
        if strange := strange and output != stems[0]:
            files.pipe_file(f"/g/{output}.zarr/{data.draw(STRANGERS)}", b'{"mine": 1}')
        before = {name: files.cat_file(name) for name in files.find("/g")}
        with suppress(ctsdk.CtsdkError):
            ctsdk.export(data.draw(forms).format(stems[0]), data.draw(forms).format(output), force=force)
        after = {name: files.cat_file(name) for name in files.find("/g")}
        changed = {name.split("/")[2] for name in {*before, *after} if before.get(name) != after.get(name)}
        allowed = not strange and output != stems[0] and (force or output not in stems)
        assert changed == ({f"{output}.zarr"} if allowed else set()) and not os.listdir(root)  # noqa: PTH208


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def refused(line, cause):
    before = files_under(Path.cwd())
    assert cause in run(line, ok=False).stderr
    assert files_under(Path.cwd()) == before


def test_every_file_that_is_read_is_an_input(here, gear, scan):
    ctsdk.save(gear, "gear.zarr"), ctsdk.save(scan[:3], "in.zarr"), ctsdk.save(VOLUME, "data.vgi")
    Path("tube.csv").write_text("energy,photons\n80,1\n100,2\n")
    Path("rig.toml").write_text('spectrum = "tube.csv"\n')
    Path("other.vgi").write_text(Path("data.vgi").read_text())  # which names data.vol
    Path("data.vgi").unlink()
    Path("slices").mkdir()
    for index in range(6):
        tifffile.imwrite(f"slices/img_{index:04}.tif", np.full((4, 5), index, np.uint16))
    for line in (
        "select --object gear.zarr -k 5 --scanner rig.toml -o tube.csv",
        "export slices -o slices/img_0003.tif",
        "export other.vgi -o data.vgi",
        f"reconstruct in.zarr -o file://{here}/in.zarr",
        f"reconstruct file://{here}/in.zarr -o in.zarr",
        "reconstruct in.zarr -o in.zarr/volume.npy",
    ):
        refused(f"{line} --force", "would change an input")
    for _ in range(2):  # what merely lies beside the inputs is none
        run("export slices -o slices/volume.zarr --force")


def test_a_plugin_s_further_files_are_inputs_if_it_reads_them_so(here):
    def read(z):
        with ctsdk.reading(f"{z}.npy", "a slice"):
            return np.load(f"{z}.npy")

    for z in range(3):
        np.save(f"{z}.npy", VOLUME.data[z])
    with pytest.raises(ctsdk.CtsdkError, match="an input"):
        ctsdk.export(ctsdk.Volume(ctsdk.Stack(GRID.shape, read), GRID), "1.npy", force=True)
    assert np.array_equal(np.load("1.npy"), VOLUME.data[1])


def test_only_what_ctsdk_wrote_is_replaced(here):
    Path("proj").mkdir()
    Path("proj/model.json").write_text('{"format_version": 1, "plugin": "mine", "model": {}}')
    Path("cases.csv").write_text("pa\n" + str(ctsdk.chest.example_radiographs()[0]))
    refused("train tokenizer data.zarr -o proj --force", "holds model.json")
    refused("generate --cases cases.csv -o proj --force", "holds model.json")
    again = "generate --cases cases.csv --generator unet -o results --force"
    run(again)
    Path("results/notes.txt").write_text("Look at the first again.")
    refused(again, "holds notes.txt")
    Path("results/notes.txt").rename("results/.DS_Store")
    run(again)


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs a folder that even root cannot write to")
def test_an_output_that_cannot_be_written_is_refused_before_the_inputs_are_read(here):
    Path("file").touch()
    for output in "/proc/new/out.zarr", "file/out.zarr":
        refused(f"reconstruct missing.zarr -o {output}", f"{output} could not be written")


def all_text(folder):
    found = files_under(folder)
    return b"".join(gzip.decompress(data) if path.suffix == ".gz" else data for path, data in found.items())


def test_no_output_holds_a_patient_s_name(here):
    hu = np.full((20, 20, 20), -1000, np.int16)
    hu[3:-3, 4:-4, 2:-5] = 0
    Path("Doe_rig.toml").write_text("detector_shape = [48, 48]\n")
    nibabel.save(nibabel.Nifti1Image(hu, np.diag([2, 2, 2, 1])), "Doe_Jane_1970.nii.gz")
    Path("out").mkdir()
    task = "--scanner Doe_rig.toml --candidates 30 --defect-size 8"
    run("import Doe_Jane_1970.nii.gz --material water -o out/anon.zarr")
    shutil.copytree("out/anon.zarr", "Doe.zarr")
    run(f"select --object Doe.zarr -k 12 --selector uniform {task} -o out/plan.zarr --report out/plan.html")
    shutil.copytree("out/plan.zarr", "Doe.plan.zarr")
    ctsdk.simulate("Doe.zarr", "Doe.plan.zarr", output="out/scan.zarr")
    shutil.copytree("out/scan.zarr", "Doe.scan.zarr")
    run("export Doe.scan.zarr -o Doe.tif")
    run("import Doe.tif --geometry Doe.plan.zarr --line-integrals -o out/imported.zarr")
    ctsdk.reconstruct("Doe.scan.zarr", plan="Doe.plan.zarr", output="out/volume.zarr")
    for end in "nii.gz", "tif", "vgi", "dcm":
        run(f"export out/volume.zarr -o out/volume.{end}")
    run("inspect Doe.scan.zarr Doe.missing.zarr --object Doe.zarr -o out/found.json --report out/found.html")
    run(f"evaluate selector Doe.zarr --plugin uniform -k 5 --seeds 1 {task} -o out/scores.csv")
    assert b"scan 2" in all_text("out") and not any(name in all_text("out") for name in (b"Doe_", b"Doe."))


def test_nor_does_a_copy_of_a_store_that_held_one(here):
    zipfile.ZipFile(Path(__file__).parents[1] / "frozen/format-1.zip").extractall("old")
    assert ctsdk.info("old/plan.zarr")["made_by"]["options"]["object"] == ["part.zarr"]
    assert b"part.zarr" not in all_text(ctsdk.export("old/plan.zarr", "new.zarr"))


def test_a_name_that_is_not_utf_8_is_written_legibly(here, gear, scan, cli):
    name = os.fsdecode(b"geh\xe4use.zarr")
    ctsdk.save(gear, "gear.zarr"), ctsdk.save(scan, name)
    ctsdk.inspect(name, "gear.zarr", output="found.csv", report="found.html")
    assert all(r"geh\xe4use.zarr" in Path(file).read_text("utf-8") for file in ("found.csv", "found.html"))
    for end in ".vgi", ".tif":
        cli("export", "gear.zarr", "-o", name + end, PYTHONIOENCODING="utf-8:strict")
        assert ctsdk.load(name + end).grid.shape == gear.grid.shape
