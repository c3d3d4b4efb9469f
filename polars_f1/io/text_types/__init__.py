"""Type inference for columns that a file stores as text."""
