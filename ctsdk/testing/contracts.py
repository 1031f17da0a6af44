"""What all contracts share, and those of every kind but projectors and inspectors."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest

import ctsdk
from ctsdk.chest.result import sample
from ctsdk.interfaces.registry import registry, why_unavailable
from ctsdk.testing.shapes import Blob, Ellipsoids, error, free_poses
from ctsdk.training.folder import loaded_plugin


class Contract:
    """The base of the pytest suites that check a plugin against its interface.

    A subclass gives the plugin as its `name`. Its tests skip where the plugin says that it cannot run.

    >>> class TestArt(ctsdk.testing.ReconstructorContract):
    ...     name, options = "art", {"iterations": 5}
    >>> issubclass(TestArt, ctsdk.testing.Contract)
    True
    """

    kind: ClassVar[str]
    name: ClassVar[str | ctsdk.Plugin]
    """An installed plugin's name, or a plugin object. A format must be installed, as its extension picks it."""
    options: ClassVar[dict[str, Any]] = {}
    """The plugin's options, without its name in front."""

    device: ClassVar[str | None] = None

    @pytest.fixture
    def model(self) -> Path | None:
        """A trained model's folder. Override this fixture if the plugin needs one."""
        return None

    @pytest.fixture
    def plugin(self, model: Path | None) -> Any:
        if reason := why_unavailable(found := self._class()):
            pytest.skip(reason)
        options = {f"{found.name}.{key}": value for key, value in self.options.items()}
        if hasattr(found, "load"):
            return loaded_plugin(self.kind, self.name, model, options, self.device)
        return ctsdk.create_plugin(self.kind, self.name, options)

    def _class(self) -> type[ctsdk.Plugin]:
        found = registry().classes(self.kind).get(self.name) if isinstance(self.name, str) else type(self.name)
        assert found, f"Not installed, or faulty: {registry().failures}"
        return found

    def test_it_is_listed_and_refuses_an_unknown_option(self) -> None:
        assert self._class().__doc__, "`ctsdk plugins` shows the first line of the class's docstring."
        with pytest.raises(ctsdk.CtsdkError, match="no_such_option"):
            self._class()(no_such_option=1)


class ReconstructorContract(Contract):
    """A smooth shape comes back from a circle, and from free poses unless those are refused.

    >>> class TestSirt(ctsdk.testing.ReconstructorContract):
    ...     name, tolerance = "sirt", 0.1
    """

    kind = "reconstructor"
    projector: ClassVar[str | None] = "cpu"
    tolerance = 0.2
    """The relative error allowed from 24 views without noise."""

    GRID = ctsdk.Grid((20, 24, 22), 1, (1, -2, 0))
    BLOBS = Blob(3, (3, -4, 1)), Blob(2.5, (-3, 2, -2))

    def _truth(self) -> np.ndarray:
        return 0.02 * (self.BLOBS[0].volume(self.GRID) + 2 * self.BLOBS[1].volume(self.GRID))

    def _scan(self, views: ctsdk.Trajectory | None = None) -> ctsdk.Scan:
        angles = np.radians(np.arange(24) * 15 + 4)
        views = views or ctsdk.Trajectory.facing(
            np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]),
            source_distance=200, detector_distance=300, pixel_size=1.5, detector_shape=(28, 36),
        )  # fmt: skip
        values = 0.02 * (self.BLOBS[0].projections(views) + 2 * self.BLOBS[1].projections(views))
        return ctsdk.Scan(values.astype(np.float32), views, grid=self.GRID)

    def _run(self, plugin: ctsdk.Reconstructor, scan: ctsdk.Scan, start: np.ndarray | None = None) -> np.ndarray:
        import torch

        operator = ctsdk.projector(self.GRID, scan.views, self.projector, device=self.device)
        given = None if start is None else torch.tensor(start, device=operator.device)
        volume = plugin.reconstruct(scan, operator, given)
        assert isinstance(volume, torch.Tensor) and volume.shape == self.GRID.shape
        assert given is None or np.array_equal(given.cpu().numpy(), np.asarray(start)), "`start` must stay unchanged."
        return volume.detach().cpu().numpy()

    def test_a_circle_gives_the_shape_back_every_time(self, plugin: Any) -> None:
        scan = self._scan()
        volume = self._run(plugin, scan)
        assert error(volume, self._truth()) < self.tolerance
        assert error(self._run(plugin, scan), volume) < 1e-4
        assert np.array_equal(scan.projections, self._scan().projections)

    def test_free_poses_are_reconstructed_or_refused(self, plugin: Any) -> None:
        try:
            volume = self._run(plugin, self._scan(free_poses(24, 0, 200, 1.3, (32, 36))))
        except ctsdk.CtsdkError:
            return
        assert error(volume, self._truth()) < self.tolerance

    def test_a_right_start_stays_right(self, plugin: Any) -> None:
        assert error(self._run(plugin, self._scan(), self._truth()), self._truth()) < self.tolerance / 2

    def test_dead_pixels_do_not_spoil_the_volume(self, plugin: Any) -> None:
        scan = self._scan()
        scan.projections[3, 14, 18], scan.projections[9, 12, 15] = np.nan, np.inf
        assert error(self._run(plugin, scan), self._truth()) < 1.5 * self.tolerance


class SelectorContract(Contract):
    """k different candidates, the same for the same seed, with or without a region.

    >>> class TestUniform(ctsdk.testing.SelectorContract):
    ...     name = "uniform"
    """

    kind = "selector"

    @pytest.fixture
    def task(self) -> ctsdk.Task:
        """A coarse gear and 40 candidates. Override this fixture to test on another task."""
        gear = ctsdk.phantom("dent-gear", voxel_size=4)
        rig = ctsdk.Scanner(detector_shape=(30, 32), spectrum=((100, 1),))
        return ctsdk.make_task(gear, scanner=rig, candidates=40, defect_size=14, projector="cpu")

    def test_the_same_seed_gives_the_same_k_views(self, plugin: Any, task: ctsdk.Task) -> None:
        first, second = (plugin.checked(task, 7, seed=3) for _ in range(2))
        assert np.array_equal(first.indices, second.indices)

    def test_a_whole_part_and_listed_poses_are_served(self, plugin: Any, task: ctsdk.Task) -> None:
        few = replace(task, regions=(), offered=task.poses[::5], movable=False)
        for k in 1, len(few.poses):
            assert len(plugin.checked(few, k).indices) == k


class TokenizerContract(Contract):
    """Grids of whole numbers, from which a picture or a volume comes back better than its mean would.

    >>> class TestVqgan(ctsdk.testing.TokenizerContract):
    ...     name = "vqgan"
    """

    kind = "tokenizer"

    @pytest.mark.parametrize("kind", ["radiographs", "volumes"])
    def test_tokens_stand_for_what_they_encode(self, plugin: Any, kind: str) -> None:
        volume = Ellipsoids(16).volume(ctsdk.Grid((32, 32, 32)))
        one = 1000 * volume.clip(0, 2) - 1000 if kind == "volumes" else volume.sum(1) / volume.sum(1).max()
        batch = np.stack([one, one[::-1]])
        tokens, back = plugin.round_trip(batch)
        assert np.array_equal(plugin.encode(batch[1:]), tokens[1:]), "A token may not depend on the rest of the batch."
        assert np.square(back - batch).mean() < batch.var() / 2


class GeneratorContract(Contract):
    """Finite volumes in HU from one radiograph or two, the same for the same seed.

    >>> class TestUnet(ctsdk.testing.GeneratorContract):
    ...     name, device = "unet", "cpu"
    """

    kind = "generator"

    @pytest.fixture
    def radiographs(self) -> list[np.ndarray]:
        """A prepared PA and lateral."""
        from PIL import Image

        return [np.asarray(Image.open(path), np.float32) / 255 for path in ctsdk.chest.example_radiographs()]

    def test_samples_differ_if_it_says_so(self, plugin: Any, radiographs: list[np.ndarray]) -> None:
        first, second = sample(plugin, radiographs[0], radiographs[1], 2, 0)
        assert np.array_equal(first, second) != plugin.stochastic
        assert first.min() < -500 < first.max(), "A chest holds both air and tissue, in HU."

    def test_one_radiograph_is_enough_and_a_seed_repeats(self, plugin: Any, radiographs: list[np.ndarray]) -> None:
        first, second = (sample(plugin, radiographs[0], None, 1, 5) for _ in range(2))
        np.testing.assert_allclose(first, second, atol=1)


class FormatContract(Contract):
    """What is saved loads again, and a damaged file is refused by name.

    >>> class TestNifti(ctsdk.testing.FormatContract):
    ...     name = "nifti"
    """

    kind = "format"

    @pytest.fixture
    def value(self) -> Any:
        """What to save: a volume. Override this fixture in a format that holds something else."""
        grid = ctsdk.Grid((5, 6, 7), (0.5, 1, 2), (1, 2, 3))
        return ctsdk.Volume(np.random.default_rng(0).random(grid.shape, np.float32), grid)

    def test_what_is_saved_loads_again(self, plugin: Any, value: Any, tmp_path: Path) -> None:
        if not (plugin.does("read") and plugin.does("write")):
            pytest.skip("The format does not both read and write.")
        loaded: Any = ctsdk.load(ctsdk.save(value, tmp_path / f"saved{plugin.extensions[0]}"))
        assert type(loaded) is type(value)
        if isinstance(value, ctsdk.Volume):
            assert loaded.grid.matches(value.grid) and error(loaded.data, value.data) < 1e-4
        elif isinstance(value, ctsdk.Part):
            assert loaded.grid.matches(value.grid) and error(loaded.fractions, value.fractions) < 1e-2
        else:
            np.testing.assert_allclose(loaded.views.vectors, value.views.vectors, rtol=1e-5, atol=1e-4)

    def test_a_damaged_file_is_named(self, plugin: Any, tmp_path: Path) -> None:
        (path := tmp_path / f"damaged{plugin.extensions[0]}").write_bytes(b"\x01 not such a file")
        with pytest.raises(ctsdk.CtsdkError, match=r"damaged\."):
            ctsdk.load(path)
