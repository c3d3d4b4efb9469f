"""Measure, and rewrite the tables and the chart of docs/performance.md.

Run `python -m benchmarks` for all parts, or name some of `PARTS`. Whether each goal is met goes to
standard error.
"""

import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import altair as alt
import polars as pl

from benchmarks import core, curves, entities, fast_paths, files, memory, methods, shapes, tables
from benchmarks.markdown import DOCS_DIRECTORY, format_markdown_table, replace_marked_section

PAGE = DOCS_DIRECTORY / "performance.md"
MEASUREMENTS = {
    "labels": [
        core.measure_expressions,
        core.measure_scaling,
        tables.measure_reports,
        tables.measure_slicing,
        tables.measure_label_sets,
        tables.measure_inference,
        tables.measure_comparisons,
        entities.measure_entities,
    ],
    "scores": [curves.measure_curves, curves.measure_pointwise_metrics, curves.measure_spilling],
    "files": [
        files.measure_files,
        files.measure_text_and_cache,
        files.measure_joins,
        files.measure_command_memory,
    ],
    "html": [files.measure_html_report],
    "memory": [memory.measure_small_machine],
}
SMALL, MEDIUM, LARGE = shapes.SIZES


def log_progress(rows):
    for row in rows:
        print(row, file=sys.stderr)
        yield row


def format_number(value):
    return "-" if value is None else f"{value:,.0f}" if value >= 10 else f"{value:.2f}"


def format_speedup(peer, own_seconds):
    return format_number(peer and peer / own_seconds)


def build_measurement_table(groups, directory):
    rows = []
    for group in groups:
        for measurement in group(directory):
            print("met" if measurement.is_met else "MISSED", measurement, file=sys.stderr)
            rows.append([measurement.work, measurement.measure, format_number(measurement.value)])
    return format_markdown_table(["Work", "Measure", "Result"], rows)


def build_shape_table(directory):
    results = {
        (r["shape"], r["rows"], r["source"]): r for r in log_progress(shapes.time_shapes(directory))
    }

    def compute_speedup(peer, shape, rows=LARGE, source="Polars file"):
        result = results[shape, rows, source]
        return result[peer] and result[peer] / result["ours"]

    columns = {
        "Library: 1,000": lambda shape: compute_speedup("library", shape, SMALL, "memory"),
        "1M": lambda shape: compute_speedup("library", shape, MEDIUM, "memory"),
        "20M": lambda shape: compute_speedup("library", shape, LARGE, "memory"),
        "bincount": lambda shape: compute_speedup("bincount", shape, LARGE, "memory"),
        "Bare": lambda shape: compute_speedup("bare", shape),
        "DuckDB: 1M": lambda shape: compute_speedup("DuckDB", shape, MEDIUM),
        "20M ": lambda shape: compute_speedup("DuckDB", shape),
        "20M pyarrow": lambda shape: compute_speedup("DuckDB", shape, LARGE, "pyarrow file"),
    }
    table = pl.DataFrame({name: list(map(get, shapes.SHAPES)) for name, get in columns.items()})
    save_speedup_chart(
        table.select(shape=pl.Series(list(shapes.SHAPES)), memory="20M", file="20M ")
    )
    rows = [
        [
            shape,
            format_number(1000 * results[shape, LARGE, "memory"]["ours"]),
            results[shape, LARGE, "memory"]["peer"]
            or results[shape, MEDIUM, "memory"]["peer"]
            or "none",
            *map(format_number, row),
        ]
        for shape, row in zip(shapes.SHAPES, table.rows(), strict=True)
    ]
    means = [
        "Geometric mean",
        "",
        "",
        *map(format_number, table.select(pl.all().log().mean().exp()).row(0)),
    ]
    return format_markdown_table(
        ["Labels", "ms", "Fastest library", *table.columns], [*rows, means]
    )


def save_speedup_chart(table):
    peer_titles = {
        "memory": "The fastest library, in memory",
        "file": "DuckDB's GROUP BY, from Parquet",
    }
    points = table.rename(peer_titles).unpivot(index="shape").drop_nulls()
    speed = alt.X("value:Q", title="Our speed over theirs; left of the line we lose")
    dots = (
        alt.Chart(points)
        .mark_point(filled=True, size=70, opacity=1)
        .encode(
            speed.scale(type="log"),
            alt.Y("shape:N", sort=table["shape"].to_list(), title=None).axis(grid=True),
            alt.Color("variable:N", title=None)
            .scale(range=["#e69f00", "#0072b2"])
            .legend(orient="top", labelLimit=300),
            shape="variable:N",
        )
    )
    level = alt.Chart().mark_rule().encode(x=alt.datum(1))
    both = (dots + level).properties(width=460, title="report on 20 million rows")
    both.save(PAGE.with_suffix(".png"), scale_factor=1.5)


def build_method_tables(directory):
    results = {(r["method"], r["rows"]): r for r in log_progress(methods.time_methods(directory))}
    rows = []
    for name in dict.fromkeys(name for name, _ in results):
        each = [results[name, size] for size in shapes.SIZES]
        large = each[-1]
        rows.append(
            [
                name,
                " / ".join(format_number(1000 * result["memory"]) for result in each),
                " / ".join(format_speedup(r["library"], r["memory"]) for r in each)
                + f" ({large['peer']})"
                if large["peer"]
                else "none",
                format_number(1000 * large["Parquet"]),
                format_speedup(large["DuckDB"], large["Parquet"]),
                format_speedup(large["Parquet"], large["tenth"]),
                " / ".join(format_number(1000 * result["command"]) for result in each),
            ]
        )
    header = [
        "Method",
        "In memory, ms",
        "Library",
        "Parquet, ms",
        "DuckDB",
        "Tenfold",
        "Command, ms",
    ]
    interface_table = format_markdown_table(
        ["Macro F1 of ten classes, through", "ms", "Over scikit-learn", "Over the fastest library"],
        [
            [
                interface,
                *(
                    " / ".join(map(format_number, figures))
                    for figures in zip(*by_size, strict=True)
                ),
            ]
            for interface, by_size in methods.time_interfaces(directory).items()
        ],
    )
    others = [
        [name, format_number(1000 * seconds)]
        for name, seconds in methods.time_rendering(directory).items()
    ]
    other_table = format_markdown_table(["Other work", "ms"], others)
    return "\n".join([format_markdown_table(header, rows), interface_table, other_table])


def build_fast_path_table(directory):
    rows = [
        [path, work, format_number(gain)]
        for path, work, gain in log_progress(fast_paths.measure_fast_paths(directory))
    ]
    return format_markdown_table(["Path", "Measured on", "Gain"], rows)


PARTS = {
    "shapes": build_shape_table,
    "methods": build_method_tables,
    "paths": build_fast_path_table,
    **{name: partial(build_measurement_table, groups) for name, groups in MEASUREMENTS.items()},
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers warn of undefined values
    for part in sys.argv[1:] or PARTS:
        with TemporaryDirectory() as directory:
            table = PARTS[part](Path(directory))
        print(table)
        replace_marked_section(PAGE, part, table)
