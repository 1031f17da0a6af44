"""A measured 60-degree sinogram of the Helsinki Tomography Challenge 2022, reconstructed plainly and with a prior.

    python examples/htc2022.py htc2022_ta_60deg.mat FOLDER

The data are the Finnish Inverse Problems Society's, CC BY 4.0.
"""

import sys
from pathlib import Path

import numpy as np
import trimesh
from matplotlib.figure import Figure
from scipy.io import loadmat

import ctsdk


def read_scan(path: Path, folder: Path) -> ctsdk.Scan:
    data = loadmat(path, simplify_cells=True)["CtDataLimited"]
    rig = data["parameters"]
    np.save(folder / "sinogram.npy", data["sinogram"])  # a row for each view
    return ctsdk.import_scan(
        folder / "sinogram.npy",
        "circle",
        line_integrals=True,
        angles=rig["angles"],
        source_to_isocenter=rig["distanceSourceOrigin"],
        source_to_detector=rig["distanceSourceDetector"],
        pixel_size=rig["pixelSizePost"],
        output=folder / "scan.zarr",
    )


def misfit(volume: ctsdk.Volume, scan: ctsdk.Scan) -> float:
    """How far the image's projections are from the measured ones, as a share of those."""
    measured = np.asarray(scan.projections)
    # With a prior the image is in the model's coordinates, and the pose says where that lay in the scanner.
    pose = volume.metadata.get("prior", {}).get("pose", scan.part_pose)
    projected = ctsdk.projector(volume.grid, scan.views.transformed(np.linalg.inv(pose))).forward(volume.data)
    return float(np.linalg.norm(projected - measured) / np.linalg.norm(measured))


def main(path: Path, folder: Path, iterations: int = 60) -> dict[str, float]:
    folder.mkdir(parents=True, exist_ok=True)
    scan = read_scan(path, folder)
    trimesh.creation.cylinder(radius=35, height=4, sections=256).export(folder / "disc.stl")
    how = {"method": "tv", "iterations": iterations, "shape": (1, 280, 280), "voxel_size": 0.3}
    prior = {"prior": folder / "disc.stl", "material": "pmma", "units": "mm"}
    volumes = {
        "Plain": ctsdk.reconstruct(scan, **how, output=folder / "plain.nii.gz"),
        "With a solid disc as the prior": ctsdk.reconstruct(scan, **how, **prior, output=folder / "prior.nii.gz"),
    }

    misfits = {name: misfit(volume, scan) for name, volume in volumes.items()}
    figure = Figure(figsize=(4 * len(volumes), 4.2), layout="constrained")
    for axes, (name, volume) in zip(figure.subplots(1, len(volumes)), volumes.items(), strict=True):
        box = volume.grid.bounds[:, :2].T.ravel()
        axes.imshow(volume.data[0], cmap="gray", vmin=0, vmax=0.045, origin="lower", extent=box)
        axes.set(title=f"{name}: misfit {misfits[name]:.1%}", xlabel="mm")
    figure.savefig(folder / "htc2022.png", dpi=90)
    return misfits


if __name__ == "__main__":
    for name, share in main(*map(Path, sys.argv[1:])).items():
        print(f"{name}: the projections are {share:.2%} from the measured ones")
