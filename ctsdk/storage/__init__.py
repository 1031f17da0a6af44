"""The native Zarr stores, and outputs that appear whole or not at all."""
