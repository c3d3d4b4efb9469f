"""Variances, intervals, tests and corrections."""
