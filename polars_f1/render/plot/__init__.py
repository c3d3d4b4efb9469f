"""The implementation of `polars_f1.plot`."""
