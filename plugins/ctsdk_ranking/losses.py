"""What a selection is held against: a label, or the reconstruction from all views."""

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy

import ctsdk

MARGIN = 0.01
SAMPLES_ACROSS = 24  # a region


def label_loss(chosen: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
    # Hard zeros and ones would make it infinite. Unlike a clamp, squeezing them keeps the gradient.
    return binary_cross_entropy(MARGIN + (1 - 2 * MARGIN) * chosen, label)


def reconstruction_loss(chosen: torch.Tensor, gram: torch.Tensor) -> torch.Tensor:
    """The regions' mean squared error, when the chosen views' back projections are averaged instead of all.

    For weights between 0 and 1 it is the expected error of drawing each view with that chance.
    """
    own = gram.diagonal()
    return (chosen @ gram @ chosen + own @ (chosen - chosen**2)) / chosen.detach().sum() ** 2


def back_projections(task: ctsdk.Task, views: slice, projections: torch.Tensor) -> np.ndarray:
    """(views, points): each view's filtered back projection in the regions. Their mean over a sphere is the part."""
    candidates = task.candidates[views]
    rows, cols = candidates.detector_shape
    steps = np.median(task.candidates.pixel_size_at(task.enclosure.center), axis=0)
    # Back projection over the sphere has the response 1 / 2|f|. Padding keeps the filter from wrapping round.
    padded = (2 * rows, 2 * cols)
    ramp = 2 * torch.hypot(torch.fft.fftfreq(padded[0], steps[0])[:, None], torch.fft.rfftfreq(padded[1], steps[1]))
    # Rolled off below the defect's size, so that noise on a finer scale does not drown the streaks.
    ramp *= torch.exp(-((ramp * task.defect_size / 4) ** 2))
    filtered = torch.fft.irfft2(torch.fft.rfft2(projections, padded) * ramp, padded)[:, :rows, :cols].numpy()
    values = []
    for region in task.targets:
        grid = ctsdk.Grid((SAMPLES_ACROSS,) * 3, 2 * region.radius / SAMPLES_ACROSS, region.center)
        operator, inside = task.backend(grid, candidates), region.distances(grid) <= 0
        values.append([operator[view].spread(filtered[view : view + 1])[inside] for view in range(len(candidates))])
    return np.concatenate(values, axis=1)


def error_gram(images: np.ndarray) -> np.ndarray:
    """The products of the views' deviations from their mean, scaled so that a single view's error averages 1."""
    deviations = images - images.mean(axis=0)
    gram = deviations @ deviations.T
    return gram / gram.diagonal().mean()
