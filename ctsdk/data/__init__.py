"""What flows between the steps: parts, plans, scans and volumes."""
