"""The `tigre` projector."""
