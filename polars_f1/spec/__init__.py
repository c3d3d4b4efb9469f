"""Validated arguments, resolved against the schema of the input."""
