"""Reconstructing the difference from a model of the part."""

from dataclasses import replace

from ctsdk.data.scan import Scan
from ctsdk.geometry.grid import Grid
from ctsdk.reconstruction.grids import affordable, scanned_box, with_margin
from ctsdk.reconstruction.job import Job
from ctsdk.registration.model import Model
from ctsdk.registration.prior import fit_prior, load_prior, registered
from ctsdk.registration.registration import Registration

__all__ = ["load_prior", "modelled_box", "registered", "with_model"]


def modelled_box(scan: Scan, model: Model) -> Grid:
    """The grid that the scan has without a model if that holds the model, or a slice of it; else the model's."""
    if scan.views.detector_shape[0] == 1:
        return scanned_box(scan)
    if scan.grid is None:
        return model.grid
    held = model.solid[model.grid.window(scan.grid.bounds)].sum(dtype=float)
    return scan.grid if held > 0.999 * model.solid.sum(dtype=float) else model.grid


def with_model(registration: Registration, grid: Grid, whole: Grid) -> Job:
    """The job that gives `grid`. The model accounts for what lies outside `whole`."""
    working, window = grid.grown(whole.bounds)
    if not affordable(working, grid):
        working, window = grid.grown(with_margin(grid, whole.bounds))  # which takes up the differences beyond it
    fit = fit_prior(registration, working)
    return Job(replace(fit.scan, metadata=fit.scan.metadata | fit.metadata), working, window, model=fit.start)
