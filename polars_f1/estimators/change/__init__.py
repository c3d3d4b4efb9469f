"""The decomposition of a difference between groups into mix and performance effects."""
