"""The parts of `worst_slices`."""
