"""The manual's pictures, from a folder in which the two tutorials were run.

python docs/pictures.py FOLDER LIDC-IDRI-0008.nii.gz
"""

import base64
import io
import re
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from PIL import Image

import ctsdk
from ctsdk.io.slices import ACCENT, three_planes

IMAGES = Path(__file__).with_name("images")
FROM_REPORTS = {"views": ("plan", 2), "radiographs": ("ct", 0), "chest": ("ct", 1)}


def save(picture, name):
    if isinstance(picture, Figure):
        picture.savefig(png := io.BytesIO(), dpi=100)
        picture = png.getvalue()
    Image.open(io.BytesIO(picture)).convert("RGB").quantize(
        256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE
    ).save(IMAGES / name)


def overview(gear, volumes, chest):
    figure, pore = Figure(figsize=(12, 2.75), layout="constrained"), gear.defects[0]
    panels = figure.subplots(1, 5, width_ratios=[1.24, 1.24, 1, 1, 1], subplot_kw={"xticks": [], "yticks": []})
    for axes, (title, volume) in zip(panels, volumes.items(), strict=False):
        plane, extent = volume.data[round(volume.grid.index(pore.center)[0])], volume.grid.bounds.T[:2].ravel()
        axes.imshow(plane, cmap="gray", origin="lower", extent=extent, vmin=0, vmax=0.07)
        axes.add_patch(Circle(pore.center[:2], 5, fill=False, color=ACCENT))
        axes.set_title(title)
    for axes, path, title in zip(
        panels[2:], ctsdk.chest.example_radiographs(), ("A PA", "and a lateral"), strict=False
    ):
        axes.imshow(np.asarray(Image.open(path)), cmap="gray")
        axes.set_title(title)
    panels[4].imshow(chest.data[56], cmap="gray", vmin=-1000, vmax=600)
    panels[4].set_title("as a synthetic CT")
    return figure


def compared(ct):
    """The CT above what the generators make of its radiographs."""
    views, volumes = ctsdk.drr(ct), {"CT": ctsdk.chest.to_cube(ct)}
    for name, count in ("unet", 2), ("gpt", 2), ("gpt", 1):
        result = ctsdk.generate(*views[:count], pixel_size=ctsdk.chest.VOXEL_SIZE, generator=name)
        volumes[f"{name}, {('one view', 'two views')[count - 1]}"] = result.volume.data
    figure = Figure(figsize=(9, 8.8), layout="constrained")
    rows = figure.subplots(4, 4, subplot_kw={"xticks": [], "yticks": []})
    for panels, (name, hu) in zip(rows, volumes.items(), strict=True):
        for axes, plane in zip(panels, (hu[60], hu[::-1, 64], hu[::-1, 88], hu[::-1, :, 40]), strict=True):
            axes.imshow(plane, cmap="gray", vmin=-1024, vmax=500)
        panels[0].set_ylabel(name)
    return figure


def main(folder, ct):
    save(compared(ctsdk.load(ct)), "generated-chest.png")
    for name, (report, place) in FROM_REPORTS.items():
        found = re.findall(r'data:image/png;base64,([^"]+)', (folder / f"{report}.html").read_text())
        save(base64.b64decode(found[place]), f"tutorial-{name}.png")
    gear, plain, prior, chest = (
        ctsdk.load(folder / n) for n in ("gear.zarr", "plain.nii.gz", "prior.nii.gz", "ct.nii.gz")
    )
    save(
        three_planes({"Plain": plain, "With the prior": prior}, gear.defects[0].center, gear.regions),
        "tutorial-volumes.png",
    )
    pore = ctsdk.inspect(folder / "gear.scan.zarr", gear).defects[0]
    maps = {"Model": gear.sound().attenuation(), "Measured": pore.scores}
    save(three_planes(maps, pore.ball.center, [pore.ball], signed=("Measured",), pointed=True), "tutorial-findings.png")
    save(overview(gear, {"A gear from 25 planned views": plain, "with its CAD model": prior}, chest), "overview.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
