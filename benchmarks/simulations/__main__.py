"""Run the simulations, and rewrite the tables of docs/methods.md as each part ends."""

import sys
from argparse import ArgumentParser
from importlib import import_module
from time import perf_counter

from benchmarks.markdown import DOCS_DIRECTORY, replace_marked_section
from benchmarks.simulations.grids import build_table

PARTS = [
    "intervals",
    "weights",
    "differences",
    "scores",
    "clusters",
    "gaps",
    "searches",
    "entities",
    "explain_change",
    "numeric_ranges",
    "operating_points",
    "partial_labels",
    "pages",
]


def main():
    parser = ArgumentParser(prog="python -m benchmarks.simulations", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="default: all parts")
    parser.add_argument(
        "--runs", type=int, help="use this run count for every grid, and only print the tables"
    )
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        start_time = perf_counter()
        tables = import_module(f"benchmarks.simulations.{part}").TABLES
        text = "\n".join(build_table(table, arguments.runs) for table in tables)
        print(text, flush=True)
        if arguments.runs is None:
            replace_marked_section(DOCS_DIRECTORY / "methods.md", part, f"\n{text}\n")
        print(f"{part}: {perf_counter() - start_time:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
