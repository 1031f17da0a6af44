"""Sizes that the data, the models and the scores share."""

SIZE = 128  # voxels along each edge of the cube, and pixels along each edge of a prepared radiograph
VOXEL_SIZE = 2.5  # mm
MARGIN = 16  # voxels that a dataset keeps around the cube, so that warping brings in anatomy rather than air
AIR = -1024.0
HU_RANGE = (AIR, 1500.0)
