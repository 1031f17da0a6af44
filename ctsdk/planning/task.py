"""What a selector chooses views for."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ctsdk._base.errors import CtsdkError
from ctsdk._base.progress import track
from ctsdk.data.part import Part
from ctsdk.data.scan import Scan
from ctsdk.geometry.ball import Ball
from ctsdk.geometry.trajectory import Trajectory
from ctsdk.physics.spectrum import Beam
from ctsdk.planning.close_up import CloseUp
from ctsdk.planning.corridor import Corridor, corridor_of
from ctsdk.planning.detectability import Blur, detectability, penalty_strength
from ctsdk.planning.haze import haze_at
from ctsdk.planning.nearer import Edges, moved_in
from ctsdk.planning.rehearsal import Rehearsal
from ctsdk.planning.selection import Selection
from ctsdk.planning.setup import Setup
from ctsdk.planning.visibility import Visibility
from ctsdk.simulation.exposure import Simulation
from ctsdk.simulation.scene import Scene

BATCH = 96
MOST_VOXELS, MOST_VOXEL_VIEWS = 1_500_000, 60_000_000  # of a trial simulation


@dataclass(frozen=True, eq=False)
class Task(Setup):
    """What a selector chooses views for, with the means to rate and try them. `make_task` makes one.

    All is in the part's coordinates, except for `offered` and `poses`.

    Attributes:
        subject (Part | Scan): A sound part, or a scan of all candidates.
        regions (tuple[Ball, ...]): The regions of interest. Without any, it is the whole part.
        defect_size (float): The diameter of the pore to show, in mm.
        offered (Trajectory): Poses in the rig's frame. The `candidates` are those of them within the rig's limits.
        backend (Backend): `backend(grid, views)` makes an operator.
        movable (bool): Whether the rig reaches the directions between the candidates too. It does unless the user
            listed them.
        goal (str): "inspect" or "image".
        path (str): "free", or "orbit" if the views must follow one curve through the `corridor`, in order.

    >>> gear = ctsdk.phantom("dent-gear", voxel_size=4)
    >>> scanner = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
    >>> task = ctsdk.make_task(gear, scanner=scanner, candidates=40, defect_size=14)
    >>> task.directions.shape, task.detectability.shape
    ((40, 3), (40,))
    """

    _trials: dict[int, Rehearsal] = field(default_factory=dict, init=False, repr=False)

    def check_count(self, k: int) -> None:
        """Refuse a `k` that the candidates cannot give."""
        count = len(self.offered)
        if not 1 <= k <= count or k % 1:
            raise CtsdkError(f"`k` must be a whole number from 1 to {count}, the number of candidates, not {k}.")
        if self.reach and k > len(self.reachable):
            lost = {name: int(broken.sum()) for name, broken in self.reach.forbidden(self.offered).items()}
            causes = ", ".join(f"{number} by {name}" for name, number in lost.items() if number)
            raise CtsdkError(
                f"Only {len(self.reachable)} of the {count} poses remain within the rig's limits, which is "
                f"too few. Ruled out: {causes}. Loosen a limit, lower `k`, or give more `candidates`."
            )

    def facing(self, directions: np.ndarray, distances: np.ndarray | None = None) -> tuple[Trajectory, np.ndarray]:
        """For a `movable` task: the views from any `directions`, and which of them may be used.

        With `distances` from the isocentre, within the scanner's range, a view need not show all of the part.
        """
        poses, (near, far) = self.rig.views(directions @ self.part_pose[:3, :3].T), self.rig.source_distances
        distances = np.full(len(poses), far) if distances is None else np.asarray(distances, float)
        if (nearer := distances != far).any():
            center, middle = np.array(self.rig.isocenter), np.mean([ball.center for ball in self.targets], axis=0)
            aim = (self.part_pose @ (*middle, 1))[:3] if self.steered else center
            vectors = np.where(nearer[:, None], moved_in(poses, center, distances, aim).vectors, poses.vectors)
            poses = Trajectory(vectors, poses.detector_shape)
        views = poses.transformed(np.linalg.inv(self.part_pose))
        shown = [ball.center for ball in self.targets] if self.rig.allow_overflow else self.part.outline
        usable = (near <= distances) & (distances <= far)
        for chosen, check in ((~nearer, lambda some: some.sees(shown)), (nearer, lambda s: self._edges.suffice(s))):
            for batch in np.array_split(np.flatnonzero(chosen), chosen.sum() // BATCH + 1) if chosen.any() else ():
                usable[batch] &= check(views[batch])
        return views, usable & self.reach.allows(poses) if self.reach else usable

    @cached_property
    def _edges(self) -> Edges:
        return Edges(self.part)

    def views(self, selection: Selection) -> Trajectory:
        """The chosen candidates, each moved to where the selector wants it if the rig can go there."""
        chosen = self.candidates[np.asarray(selection.indices)]
        if (selection.directions is None and selection.distances is None) or not self.movable:
            return chosen
        wanted = self.directions[selection.indices] if selection.directions is None else selection.directions
        moved, usable = self.facing(np.asarray(wanted), selection.distances)
        return Trajectory(np.where(usable[:, None], moved.vectors, chosen.vectors), chosen.detector_shape)

    def cost(self, views: Trajectory) -> float:
        """What the `goal` wants small, for any views: the smallest visible pore in mm, or the image's RMSE in 1/mm."""
        if self.goal == "image":
            return self.rehearsal(len(views)).error(views, 0)
        return self.visibility.sight(views).smallest()

    @cached_property
    def visibility(self) -> Visibility:
        """What `inspect` will see from any views."""
        return Visibility(self)

    @cached_property
    def corridor(self) -> Corridor:
        """For a `movable` task: the orbits that the rig can follow."""
        return corridor_of(self.rig, self.part_pose[:3, :3], lambda directions: self.facing(directions)[1])

    @cached_property
    def close_up(self) -> CloseUp:
        """A trial scan of the regions' surroundings alone, for many views of an object too large to rehearse."""
        return CloseUp(self, self.rehearsal(1).scale)

    def projections(self, views: slice, seed: int | None = None) -> np.ndarray:
        """Line integrals of some candidates. A part's are simulated, with noise if there is a `seed`."""
        if isinstance(self.subject, Scan):
            return np.nan_to_num(self.subject.projections[views], posinf=0, neginf=0)
        return Simulation(self.part, self.candidates, self.rig, self.backend, seed, self.fixture)[views]

    def rehearsal(self, k: int) -> Rehearsal:
        """A quick trial simulation, to try out plans of about `k` views."""
        voxels = min(MOST_VOXELS, MOST_VOXEL_VIEWS // k)
        if voxels not in self._trials:
            self._trials[voxels] = Rehearsal(self, voxels)
        return self._trials[voxels]

    @cached_property
    def detectability(self) -> np.ndarray:
        """Each candidate's d² for a pore of `defect_size`, as the geometric mean over the regions."""
        logs = []
        for region in self.targets:
            weight, contrast = self.rays_through(region, self.candidates)
            logs.append(np.log(self._d_squared(region, self.candidates, weight, contrast, True).clip(1e-300)))
        return np.exp(np.mean(logs, axis=0))

    def sharpness(self, region: Ball, views: Trajectory, weight: np.ndarray) -> np.ndarray:
        """Per view, the share of a pore's d² that the rig's blur leaves. `weight` is that of `rays_through`."""
        if self._blur(region, views, weight) is None:
            return np.ones(len(views))
        blurred, sharp = (self._d_squared(region, views, weight, 1.0, blur) for blur in (True, False))
        return blurred / sharp

    def _d_squared(
        self, region: Ball, views: Trajectory, weight: np.ndarray, contrast: np.ndarray | float, blurred: bool
    ) -> np.ndarray:
        pixel_size = np.sqrt(views.pixel_size_at(region.center).prod(axis=1))
        fluence, blur = weight / pixel_size**2, self._blur(region, views, weight) if blurred else None
        beta = penalty_strength(float(np.median(fluence)), self.defect_size)
        return detectability(fluence, contrast, pixel_size, self.defect_size, beta, blur)

    def _blur(self, region: Ball, views: Trajectory, weight: np.ndarray) -> Blur | None:
        rig = self.rig
        if not (rig.focal_spot or rig.detector_blur or rig.detector_tail):
            return None
        spread, depths = rig.spread(views, region.center), np.abs(views.project(region.center)[1])
        # The photons' share of the variance, from weight = n² / (gain n + electronic²). Only that share is blurred.
        ratio = 4 * rig.electronic_noise**2 / (weight[:, None] * rig.response.gain**2)
        photons = 2 / (1 + np.sqrt(1 + ratio))

        def factors(frequency: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            spot, detector = spread.transfer(frequency * depths)
            return spot * detector, photons * detector**2 + 1 - photons

        return factors

    def rays_through(self, region: Ball, views: Trajectory, part: Part | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Per view, the typical weight of a ray through the region, and a pore's contrast along it in 1/mm.

        Scatter adds to the signal, and so takes from the contrast. The blur's loss is `sharpness`.
        A coarser `part` may stand in for the task's, to save time.
        """
        amounts, found = self.part.contents(region), []
        if region.radius > self.enclosure.radius + np.linalg.norm(region.center - self.enclosure.center):
            region = self.enclosure
        across = int(np.clip(region.radius / self.defect_size * 4, 8, 48))
        offsets = (np.arange(across) + 0.5) / across * 2 - 1
        chords = 2 * region.radius * np.sqrt((1 - offsets**2 - offsets[:, None] ** 2).clip(0))
        windows = views.aimed_at(region.center, 2 * region.radius, across)
        scene, own = Scene(part or self.part, windows, self.backend, self.fixture), len(amounts)
        beam = Beam(self.rig.beam_spectrum, scene.materials)
        mixture = np.pad(amounts / amounts.sum(), (0, len(scene.materials) - own))
        haze = haze_at(region.center[None], views, self.rig, part or self.part, self.backend, self.fixture)
        for start in track(range(0, len(windows), BATCH), "Rating the views"):
            paths = scene.paths(slice(start, start + BATCH))
            # A ray counts by the material that it can meet inside the region, since the pore may be anywhere there.
            share = np.minimum(chords, paths[:own].sum(axis=0)) + 1e-9
            share /= share.sum(axis=(1, 2), keepdims=True)
            direct = beam.transmission(paths)
            signal = direct + haze[start : start + BATCH, :, None]
            weights = self.rig.weights(self.rig.detect(signal, None), scene.materials[0]).astype(float)
            values = weights.clip(1e-40), beam.contrast(paths, mixture) * (direct / signal)
            found.append([np.exp((share * np.log(value)).sum(axis=(1, 2))) for value in values])
        weight, contrast = np.concatenate(found, axis=1)
        return weight, contrast
