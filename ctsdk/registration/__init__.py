"""Registering the model of a part to its scan."""
