"""The learned prior of `mbir`, and its training."""
