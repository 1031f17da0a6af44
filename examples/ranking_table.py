"""Table 1 and Figure 2 of Schneider et al., on the bundled gears.

    python examples/ranking_table.py FOLDER

It trains on five variants of each gear and tests on the sixth, with k = 100 of 1,000 views and 3 ART iterations.
Everything slow is kept in FOLDER, so a stopped run goes on where it was.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import ctsdk

GEARS = ("heart-gear", "round-heart-gear", "dent-gear")
K, TEST_VARIANT = 100, 5


def kept(path: Path, function, *arguments, **keywords):
    return ctsdk.load(path) if path.exists() else function(*arguments, **keywords, output=path)


def train(folder: Path, preset: str) -> Path:
    parts = {folder / f"{gear}-{variant}.zarr": (gear, variant) for gear in GEARS for variant in range(TEST_VARIANT)}
    for path, (gear, variant) in parts.items():
        kept(path, ctsdk.phantom, gear, variant)
    model, options = folder / "prediction", {"ranking.examples": str(folder / "examples")}
    ctsdk.train("selector", list(parts), model, k=K, scanner="paper", preset=preset, options=options, resume=True)
    return model


def reconstructions(folder: Path, gear: str, model: Path) -> tuple[ctsdk.Part, dict[str, ctsdk.Volume]]:
    """The networks see only the scan of all views, which has the pore and noise that no training saw."""
    part = ctsdk.phantom(gear, TEST_VARIANT)
    label = kept(folder / f"{gear}.label.zarr", ctsdk.select, part, K, selector="pulp", scanner="paper")
    everything = ctsdk.Plan(label.candidates, np.arange(len(label.candidates)), label.scanner, label.part_pose)
    scan = kept(folder / f"{gear}.scan.zarr", ctsdk.simulate, part, everything, seed=1)
    volumes = {"reference": kept(folder / f"{gear}.reference.zarr", ctsdk.reconstruct, scan, iterations=3)}
    plans = {"label": label, "prediction": ctsdk.select(scan, K, model=model)}
    plans["bundled"] = ctsdk.select(scan, K, selector="ranking")
    plans["uniform"] = ctsdk.select(part, K, selector="uniform", scanner="paper")
    volumes |= {name: ctsdk.reconstruct(scan, plan=plan, iterations=3) for name, plan in plans.items()}
    volumes["random"] = ctsdk.reconstruct(scan[np.random.default_rng(0).choice(len(scan), K, False)], iterations=3)
    # A true circle's views lie between the candidates, so it gets a scan of its own.
    circle = ctsdk.simulate(part, ctsdk.select(part, K, selector="circle", scanner="paper"), seed=2)
    return part, volumes | {"circle": ctsdk.reconstruct(circle, iterations=3)}


def figure_2(part: ctsdk.Part, volumes: dict[str, ctsdk.Volume]) -> Figure:
    """A slice through the pore, and the values along a line through it."""
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    axes = figure.subplot_mosaic([["reference", "label", "prediction"], ["line"] * 3], height_ratios=(3, 2))
    pore, grid = part.defects[0], part.grid
    z, y, _ = np.round(grid.index(pore.center)).astype(int)
    top = 1.3 * np.median(volumes["reference"].data[part.fractions[0] == 1])
    for name in "reference", "label", "prediction":
        plane = volumes[name].data[z]
        axes[name].imshow(plane, cmap="gray", origin="lower", extent=grid.bounds[:, :2].T.ravel(), vmin=0, vmax=top)
        axes[name].plot([pore.x - 12, pore.x + 12], [pore.y - 3] * 2, color="tab:red", linewidth=0.8)
        axes[name].set(title=name, xticks=[], yticks=[])
        axes["line"].plot(grid.coordinates()[0].ravel(), plane[y], label=name)
    axes["line"].set(xlim=(pore.x - 12, pore.x + 12), xlabel="x through the pore, mm", ylabel="attenuation, 1/mm")
    axes["line"].legend()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--preset", default="laptop", help="laptop, or paper, which needs a GPU to finish")
    arguments = parser.parse_args()
    model = train(arguments.folder, arguments.preset)
    columns = ["label", "prediction", "bundled", "uniform", "circle", "random"]
    lines = ["| RMSE in 1/m, SSIM | " + " | ".join(columns) + " |", "|---" * (len(columns) + 1) + "|"]
    print("\n".join(lines))
    for gear in GEARS:
        part, volumes = reconstructions(arguments.folder, gear, model)
        scores = [ctsdk.compare(volumes[name], volumes["reference"], roi=part.regions) for name in columns]
        lines.append(f"| {gear} | " + " | ".join(f"{1000 * s.rmse:.2f}, {s.ssim:.3f}" for s in scores) + " |")
        print(lines[-1], flush=True)
        if gear == GEARS[0]:
            figure_2(part, volumes).savefig(arguments.folder / "figure-2.png", dpi=100)
    (arguments.folder / "table-1.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    with ctsdk.show_progress():
        main()
