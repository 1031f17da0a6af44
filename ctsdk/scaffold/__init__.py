"""The packages that `ctsdk new-plugin` writes."""
