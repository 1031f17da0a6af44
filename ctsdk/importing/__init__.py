"""From a scanner's images to a scan."""
