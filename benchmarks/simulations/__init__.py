"""Seeded simulations of the intervals and tests, which write the tables of docs/methods.md.

`python -m benchmarks.simulations [part ...]` runs the named parts, or all of them. Each part is a
module with a list `TABLES`. The tests run a few points of each grid.
"""
