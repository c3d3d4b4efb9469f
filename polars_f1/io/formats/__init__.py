"""One scanner for each input format."""
