"""Turning shapes into parts."""
