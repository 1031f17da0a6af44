"""The operator as a layer of torch: batches, torch.func, gradients for the views, and FDK."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse.linalg import lsqr

import ctsdk
from ctsdk.interfaces.slopes import slope_moments
from ctsdk.testing import Blob, Ellipsoids, error, free_poses

EXAMPLES = Path(__file__).parents[1] / "examples"
GRID = ctsdk.Grid((30, 36, 41), (1.2, 1, 0.9), (4, -3, 2))
VIEWS = free_poses(3, 1, distance=90, pixel=1.5, shape=(36, 40), tilt=0.3, center=GRID.center)
BLOBS = Blob(2.5, (9, -6, 4)), Blob(3, (0, 2, -1))


@pytest.fixture(scope="module")
def A():
    return ctsdk.projector(GRID, VIEWS, "cpu")


@pytest.fixture(scope="module")
def volumes():
    return torch.tensor(np.array([blob.volume(GRID) for blob in BLOBS]))


def exact_derivatives(integrals, views):
    """(12, view, row, col), by central differences of a closed form."""
    steps = np.diag(np.repeat([1e-3, 1e-5], 6))
    moved = ([integrals(ctsdk.Trajectory(views.vectors + s * h, views.detector_shape)) for s in (1, -1)] for h in steps)
    return np.array([(high - low) / (2 * step) for (high, low), step in zip(moved, steps.diagonal(), strict=True)])


def test_a_batch_is_its_members_one_by_one(A, volumes):
    batch = torch.stack([volumes, 2 * volumes.flip(0)]).requires_grad_()
    projections = A(batch)
    assert projections.shape == (2, 2, *VIEWS.shape) and torch.equal(projections[1, 1], A(2 * volumes[0]))
    assert np.array_equal(A(batch.detach().numpy()), projections.detach().numpy())
    (projections.square().sum() / 2).backward()
    assert torch.equal(batch.grad, A.T(projections.detach())) and A.T.T is A
    out = np.ones((2, *GRID.shape), np.float32)
    A.adjoint(projections[0].detach().numpy(), out, accumulate=True)
    assert np.allclose(out, 1 + batch.grad[0].numpy(), atol=1e-3)
    assert A(volumes[:0]).shape == (0, *VIEWS.shape)


def test_the_transforms_of_torch_func(A, volumes):
    def loss(volume):
        return A(volume).square().sum() / 2

    normal = A.T(A(volumes))
    assert torch.equal(torch.vmap(A, in_dims=3)(volumes.movedim(0, 3)), A(volumes))
    assert torch.allclose(torch.vmap(torch.func.grad(loss))(volumes), normal)
    assert torch.allclose(torch.func.jvp(torch.func.grad(loss), (volumes[0],), (volumes[1],))[1], normal[1])
    hessian = torch.func.hessian(lambda shares: loss(torch.tensordot(shares, volumes, 1)))(torch.ones(2))
    assert torch.allclose(hessian, volumes.flatten(1) @ normal.flatten(1).T, rtol=1e-4)


def test_derivatives_by_the_vectors_are_those_of_exact_integrals(A, volumes):
    rows, volume = torch.tensor(VIEWS.vectors, requires_grad=True), volumes.sum(0)
    exact = exact_derivatives(lambda views: sum(blob.projections(views) for blob in BLOBS), VIEWS)
    weights = Blob(4, (7, 0, 0)).projections(VIEWS)
    (A(volume, vectors=rows) * torch.tensor(weights)).sum().backward()
    wanted = np.einsum("jnrc,nrc->nj", exact, weights)
    for vector in range(0, 12, 3):
        assert error(rows.grad.numpy()[:, vector : vector + 3], wanted[:, vector : vector + 3]) < 0.03
    jacobian = torch.func.jacfwd(lambda step: A(volume, vectors=rows.detach() + step))(torch.zeros(12))
    assert error(jacobian.movedim(-1, 0).numpy()[:6], exact[:6]) < 0.05
    assert error(np.einsum("nrcj,nrc->nj", jacobian.numpy(), weights), rows.grad.numpy()) < 1e-3


def test_a_volume_that_fills_its_grid_has_gradients_from_its_faces(A):
    rows, weights = (
        torch.tensor(VIEWS.vectors, requires_grad=True),
        torch.tensor(Blob(9, (14, 5, 9)).projections(VIEWS)),
    )

    def loss(vectors):
        return (A(np.ones(GRID.shape), vectors=vectors) * weights).sum()

    loss(rows).backward()
    step = torch.zeros_like(rows)
    step[:, :6] = rows.grad[:, :6] / rows.grad[:, :6].norm()
    assert float(rows.grad[:, :6].norm()) == pytest.approx((loss(rows + step) - loss(rows - step)).item() / 2, rel=0.03)


def test_vectors_with_batches_and_torch_func(A, volumes):
    def loss(volume, rows):
        return A(volume, vectors=rows).square().sum()

    rows, by_rows = torch.tensor(VIEWS.vectors[:2]), torch.func.grad(loss, 1)
    each = torch.vmap(by_rows, (0, None))(volumes, rows)
    assert torch.allclose(each.sum(0), by_rows(volumes, rows))
    assert torch.allclose(torch.vmap(by_rows, (None, 0))(volumes[0], rows[:, None])[:, 0], each[0])
    assert torch.allclose(torch.func.grad(loss)(volumes, rows), 2 * A[:2].T(A[:2](volumes)))
    assert np.array_equal(A(volumes.numpy(), vectors=rows.numpy()), A[:2](volumes.numpy()))
    # The volume's gradient depends on the views too: <x, A'(2 A x)> is twice the loss.
    mixed = torch.func.grad(lambda rows: (torch.func.grad(loss)(volumes[0], rows) * volumes[0]).sum())(rows)
    assert error(mixed.numpy(), 2 * each[0].numpy()) < 1e-3
    with pytest.raises(ctsdk.CtsdkError, match="only first derivatives"):
        torch.func.hessian(loss, 1)(volumes[0], rows[:1])


def test_the_cpus_moments_are_those_of_the_other_backends(A):
    random = torch.Generator().manual_seed(0)
    padded, volume = (torch.rand(shape, generator=random) for shape in ((11, 13, 43), (5, 7, 37)))
    assert np.allclose(A._slope_moments(padded, volume), slope_moments(padded, volume), atol=1e-3)


def test_scipy_solves_with_it(A, volumes):
    projections = A(volumes[0].numpy())
    solution = lsqr(A.linear_operator(), projections.ravel(), iter_lim=20)[0]
    assert error(A(solution.reshape(GRID.shape)), projections) < 0.01


@pytest.mark.parametrize(("pixel", "roll", "arc"), [(2, 0, 360), (0.8, 0.1, 220)])
def test_fdk_is_the_reconstructors_and_has_exact_gradients(pixel, roll, arc):
    rig = {"source_to_isocenter": 100, "source_to_detector": 200, "detector_shape": (int(40 / pixel), int(60 / pixel))}
    circle, grid = ctsdk.Trajectory.circle(np.arange(40) * arc / 40, pixel_size=pixel, **rig), ctsdk.Grid((16, 20, 20))
    rolled = np.hstack([circle.vectors[:, :6], circle.u + roll * circle.v, circle.v - roll * circle.u])
    views = ctsdk.Trajectory(rolled, circle.detector_shape)
    A, scan = ctsdk.projector(grid, views, "cpu"), Ellipsoids(9).projections(views) / 20
    assert error(A.fdk(scan), ctsdk.reconstruct(ctsdk.Scan(scan, views, grid=grid), "fdk", projector="cpu").data) < 1e-5
    random = torch.Generator().manual_seed(0)
    images, weights = torch.randn(2, *views.shape, generator=random), torch.randn(grid.shape, generator=random)
    gradient = torch.func.grad(lambda each: (A.fdk(each) * weights).sum())(torch.tensor(scan))
    assert torch.allclose((images * gradient).sum((1, 2, 3)), (A.fdk(images) * weights).sum((1, 2, 3)), rtol=2e-3)


@pytest.mark.parametrize("distance", [90, 10])
def test_the_gradient_of_the_weighted_back_projection(distance):
    """At 10 mm the source is inside the grid."""
    smooth = torch.tensor(Blob(4, (6, -2, 3)).volume(GRID))
    A = ctsdk.projector(GRID, free_poses(3, 2, distance, 1.5, (36, 40), center=GRID.center), "cpu")
    images = torch.rand(A.views.shape, generator=torch.Generator().manual_seed(0)).requires_grad_()
    loss = (A.spread(images, falloff=True) * smooth).sum()
    loss.backward()
    assert (images * images.grad).sum().item() == pytest.approx(loss.item(), rel=1e-4)
    if distance == 90:  # what the other backends use
        ctsdk.Operator._gather(A, smooth.numpy(), rough := np.empty(A.views.shape, np.float32))
        assert error(ctsdk.blur(rough, 1), ctsdk.blur(images.grad.numpy(), 1)) < 0.03  # the exact one has a ripple


def test_bad_input_is_refused(A, volumes):
    hu = np.where(volumes[0].numpy() > 0.1, 40.0, -1000.0)
    for unit in "HU", None:
        with pytest.raises(ctsdk.CtsdkError, match=r"in HU.*attenuation"):
            A(ctsdk.Volume(hu, GRID, unit))
    assert np.array_equal(A(ctsdk.Volume(volumes[0], GRID)), A(volumes[0].numpy()))
    for call, data in (A, volumes.movedim(0, -1)), (A.T, volumes), (A.fdk, volumes), (A, volumes[0, 0].numpy()):
        with pytest.raises(ctsdk.CtsdkError, match="axes of a batch come before"):
            call(data)
    with pytest.raises(ctsdk.CtsdkError, match="shape of the output"):
        A(volumes, out=torch.empty(VIEWS.shape))
    for rows in torch.ones(3, 11), torch.ones(2, 3, 12):
        with pytest.raises(ctsdk.CtsdkError, match=r"\(n, 12\)"):
            A(volumes, vectors=rows)
    with pytest.raises(ctsdk.CtsdkError, match="circular scan"):
        A.fdk(A(volumes))


def test_the_registration_example_finds_the_pose():
    example, grid = runpy.run_path(EXAMPLES / "register.py"), ctsdk.Grid((56, 64, 64), 3)
    balls = [(2, at, (0.1,) * 3, (0, 0, 0)) for at in np.random.default_rng(0).uniform(-0.55, 0.55, (10, 3))]
    phantom = Ellipsoids(100, parts=[(1, (0, 0, 0), (0.85, 0.7, 0.6), (0.2, 0.1, 0.4)), *balls])
    true = free_poses(1, 3, distance=800, pixel=3.5, shape=(88, 88))
    radiograph = ctsdk.summed(phantom.projections(true.subdivided(3)), (3, 3))[0]
    guess = example["misplaced"](true, grid.center, seed=0)
    found = example["register"](ctsdk.Volume(phantom.volume(grid), grid), radiograph, guess)
    assert example["distance"](guess, true, grid.center) > 10 and example["distance"](found, true, grid.center) < 1


def test_the_unrolled_example_learns():
    errors = runpy.run_path(EXAMPLES / "unrolled.py")["train"](15)
    assert errors["unrolled"] < 0.8 * errors["fdk"]


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cpu", "astra"])
def test_a_batch_on_cuda_has_the_cpus_values_and_gradients(name, A, volumes):
    if not torch.cuda.is_available():
        pytest.skip("there is no cuda device")
    circle = ctsdk.Trajectory.circle(
        np.arange(60) * 6, source_to_isocenter=150, source_to_detector=300, pixel_size=1.6, detector_shape=(60, 80)
    )
    weights, results = torch.tensor(Blob(4, (7, 0, 0)).projections(VIEWS)), []
    for operator, device in (A, "cpu"), (ctsdk.projector(GRID, VIEWS, name), "cuda"):
        batch = volumes.to(device, copy=True).requires_grad_()
        rows = torch.tensor(VIEWS.vectors, device=device, requires_grad=True)
        projections, around = operator(batch, vectors=rows), operator.with_views(circle)
        again = around.fdk(torch.vmap(around)(batch))
        ((projections * weights.to(device)).sum() + again.square().sum()).backward()
        assert {each.device.type for each in (projections, again, batch.grad, rows.grad)} == {device}
        smooth = torch.nn.functional.avg_pool3d(batch.grad, 3)  # without the exact adjoint's ripple
        results.append([each.detach().cpu().numpy() for each in (projections, again, smooth, rows.grad)])
    for cpu, gpu in zip(*results, strict=True):
        assert error(gpu, cpu) < 0.05
