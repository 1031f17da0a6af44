"""The GPU table: agreement with `cpu`, our cost over bare ASTRA, and `art` on ASTRA beside TIGRE's own SART.

python benchmarks/gpu.py [--size 256] [--views 100]
"""

import argparse
import sys
import time

import numpy as np
import torch
from scipy.ndimage import uniform_filter

import ctsdk
from ctsdk.testing import Ellipsoids, error, free_poses

SIDE, ITERATIONS = 102.4, 3


def seconds(call, rounds=5):
    """The best of some rounds after one to warm up, with the GPU's queue drained."""
    times = []
    for _ in range(rounds + 1):
        started = time.perf_counter()
        call()
        torch.cuda.current_stream().synchronize()
        times.append(time.perf_counter() - started)
    return min(times[1:])


def row(check, result, target):
    print(f"| {check} | {result} | {target} |", flush=True)


def agreement(name, grid, views, volume):
    cpu, gpu = ctsdk.projector(grid, views, "cpu"), ctsdk.projector(grid, views, name)
    images = cpu.forward(volume)
    back = gpu.adjoint(images), cpu.adjoint(images)
    errors = error(gpu.forward(volume), images), error(gpu.spread(images), cpu.spread(images)), error(*back)
    smooth = error(*(uniform_filter(one, 3) for one in back))
    result = "forward {:.2%}, spread {:.2%}, adjoint {:.2%}".format(*errors) + f" ({smooth:.2%} over 3³ voxels)"
    row(f"`{name}` against `cpu`", result, "2%")


def overhead(poses, grid, views, volume):
    import astra

    from ctsdk_astra.geometry import Projectors

    ours, kept = ctsdk.projector(grid, views, "astra"), Projectors(grid)
    x, bare = torch.tensor(volume, device="cuda"), kept(views)
    y = ours.forward(x)
    theirs, back = y.transpose(0, 1).contiguous(), torch.empty_like(x)
    calls = [
        lambda: ours.forward(x, out=y),
        lambda: ours.adjoint(y, out=back),
        lambda: astra.projector3d.direct_FP(bare, x, out=theirs),
        lambda: astra.projector3d.direct_BP(bare, theirs, out=back),
    ]
    ms = 1000 * np.array([seconds(call) for call in calls])
    result = "{:.1f} + {:.1f} ms against {:.1f} + {:.1f} ms".format(*ms) + f": {ms[:2].sum() / ms[2:].sum() - 1:+.0%}"
    row(f"Forward + back against bare ASTRA, {poses}", result, "+10%")


def reconstruction(names, grid, views, volume):
    scan = ctsdk.Scan(ctsdk.projector(grid, views, "cpu").forward(volume), views, grid=grid)

    def timed(label, call):
        results = []
        spent = seconds(lambda: results.append(call()), rounds=1)
        row(f"{label}, {ITERATIONS} iterations", f"{spent:.2f} s, error {error(results[0], volume):.1%}", "")
        return spent

    ours = {
        name: timed(
            f"`art` on `{name}`",
            lambda name=name: ctsdk.reconstruct(scan, "art", iterations=ITERATIONS, projector=name).data,
        )
        for name in ("cpu", *names)
    }
    if "tigre" in names:
        import tigre

        from ctsdk_tigre.geometry import fields

        (attributes, angles), geo = fields(views, grid), tigre.geometry()
        vars(geo).update(attributes)
        sart = timed(
            "TIGRE's SART", lambda: tigre.algorithms.sart(scan.projections, geo, angles, ITERATIONS, verbose=False)
        )
        if "astra" in names:
            row("`art` on `astra` against TIGRE's SART", f"{sart / ours['astra']:.1f}x", "5x")


def main(size, count):
    found = [plugin for plugin in ctsdk.plugins() if plugin.name in ("astra", "tigre")]
    for plugin in found:
        if not plugin.available:
            print(f"{plugin.name} is left out: {plugin.reason}", file=sys.stderr)
    if not (names := [plugin.name for plugin in found if plugin.available]):
        sys.exit(1)
    grid, shape, pixel = ctsdk.Grid((size,) * 3, SIDE / size), (round(size * 375 / 256),) * 2, 0.54 * 256 / size
    volume, angles = Ellipsoids(SIDE / 2).volume(grid), np.linspace(0, 2 * np.pi, count, endpoint=False)
    free = free_poses(count, 1, 3000, pixel, shape)
    circle = ctsdk.Trajectory.facing(
        np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]),
        source_distance=3000, detector_distance=4000, pixel_size=pixel, detector_shape=shape,
    )  # fmt: skip
    print(f"{torch.cuda.get_device_name()}: {size}³ voxels, {count} views of {shape[0]}² pixels\n")
    print("| Check | Result | Target |\n|---|---|---|")
    for name in names:
        agreement(name, grid, free, volume)
    if "astra" in names:
        overhead("a circle", grid, circle, volume)
        overhead("free poses", grid, free, volume)
    reconstruction(names, grid, circle, volume)  # TIGRE's SART is made for a circle


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=256, help="voxels a side")
    parser.add_argument("--views", type=int, default=100)
    arguments = parser.parse_args()
    main(arguments.size, arguments.views)
