"""From a part and a plan to a scan."""
