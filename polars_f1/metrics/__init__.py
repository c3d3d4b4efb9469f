"""Metric definitions, their registry and their averages."""
