"""The `astra` projector."""
