"""Materials, spectra and the scanner."""
