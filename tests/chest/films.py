"""Cone-beam films of a CT, by ray marching and a display chain that share nothing with the training's."""

import numpy as np
import torch
from scipy import ndimage
from skimage.exposure import equalize_adapthist

SOURCE_TO_DETECTOR = 1800.0  # mm
# Three energies of a 120 kV beam: their share, and the attenuation of water and of 1,000 HU of bone over it, in 1/mm.
BEAM = [(0.3, 0.0245, 0.045), (0.45, 0.0200, 0.022), (0.25, 0.0172, 0.012)]


def film(hu, view, style="sigmoid", side=200, pitch=2.1, height=0.0, seed=0):
    """The image of a cube of 2.5 mm voxels, and its pixel size at the cube's centre. `height` raises the tube."""
    to_patient = SOURCE_TO_DETECTOR - {"pa": 150, "lateral": 200}[view]
    size = pitch * to_patient / SOURCE_TO_DETECTOR
    line, half = (torch.arange(side) - (side - 1) / 2) * size, len(hu) * 2.5 / 2
    along = torch.arange(-half + 1.25, half, 2.5)[:, None, None]  # from the tube to the detector
    across, up = torch.broadcast_tensors(line * (1 + along / to_patient), -line[:, None] * (1 + along / to_patient))
    x, y = (across, -along.expand_as(up)) if view == "pa" else (along.expand_as(up), across)
    places = torch.stack([x, y, up + height], -1)[None] / half
    volume = torch.tensor(np.stack([(hu.clip(max=100) + 1024) / 1024, (hu - 100).clip(0) / 1000]), dtype=torch.float32)
    water, bone = 2.5 * torch.nn.functional.grid_sample(volume[None], places, align_corners=False)[0].sum(1).numpy()
    passed = sum(share * np.exp(-of_water * water - of_bone * bone) for share, of_water, of_bone in BEAM)
    if style != "plain":
        passed = passed + 0.5 * ndimage.gaussian_filter(passed * (1 - passed) ** 4, 50 / size) * 0.3
    image = -np.log(np.random.default_rng(seed).poisson(2e6 * passed) / 2e6)
    image = ((image - image.min()) / (np.quantile(image, 0.999) - image.min())).clip(0, 1)
    if style == "sigmoid":
        image = 0.5 + 0.5 * np.tanh(2.6 * (image - 0.58) + 2.5 * (image - ndimage.gaussian_filter(image, 8 / size)))
    if style == "equalised":
        image = equalize_adapthist(image**1.7, side // 4, 0.01)
    return np.round(255 * image.clip(0, 1)).astype(np.uint8), size
