"""What selectors work from."""
