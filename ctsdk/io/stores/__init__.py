"""The native Zarr stores."""
