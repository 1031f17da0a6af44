"""Sizes that the data, the models and the scores share."""

SIZE = 128  # voxels along each edge of the cube, and pixels along each edge of a prepared radiograph
"""The voxels along each edge of the cube, and the pixels along each edge of a prepared radiograph."""
VOXEL_SIZE = 2.5  # mm
"""The edge of the cube's voxels, in mm."""
MARGIN = 16  # voxels that a dataset keeps around the cube, so that warping brings in anatomy rather than air
"""The voxels that a dataset keeps around the cube, so that warping brings in anatomy rather than air."""
AIR = -1024.0
"""The value of air, in HU."""
HU_RANGE = (AIR, 1500.0)
"""The lowest and the highest value of a cube, in HU."""
