"""From a scan to a volume: the grid, beam hardening, truncation, and the run of a reconstructor."""
