"""Scoring volumes and plugins."""
