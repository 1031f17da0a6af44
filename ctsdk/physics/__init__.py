"""X-ray physics: materials, spectra, scanners and noise."""
