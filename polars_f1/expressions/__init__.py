"""Metrics as plain Polars expressions, and as plain numbers."""
