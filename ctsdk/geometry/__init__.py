"""Grids, views and regions, in one right-handed world in mm."""
