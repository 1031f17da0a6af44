"""What comes before any reconstructor: its grid, beam hardening, and material outside the grid or the views."""
