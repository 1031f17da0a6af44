"""Pages to look at volumes, scans, parts and plans, and the 3D scenes that reports share with them."""
