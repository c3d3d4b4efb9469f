"""The parts of `check`: constraints, measurement, results and messages."""
