"""Digests that show whether two specs, plans or installations give the same counts."""

from dataclasses import replace
from functools import cache
from hashlib import sha256
from pathlib import Path

import polars as pl

from polars_f1.io.read_spec import ReadSpec
from polars_f1.spec.numeric_ranges import NumericRanges

# Polars serialises a Python function by pickling it, and a pickle starts with one of these.
PICKLE_PREFIXES = (b"\x80\x04\x95", b"\x80\x05\x95")


def compute_digest(*parts: object) -> str:
    return sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()


@cache
def get_build_id() -> str:
    """The version of Polars and a digest of this package's source code."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    code = sha256(b"".join(path.read_bytes() for path in sources).replace(b"\r\n", b"\n"))
    return f"Polars {pl.__version__} and polars_f1 build {code.hexdigest()[:12]}"


def fingerprint_plan(plan: pl.LazyFrame | pl.Expr) -> str | None:
    """None if the plan calls Python or reads a file, either of which may change undetected."""
    try:
        data = plan.meta.serialize() if isinstance(plan, pl.Expr) else plan.serialize()
    except pl.exceptions.PolarsError, ImportError:
        return None
    reads_files = isinstance(plan, pl.LazyFrame) and " SCAN" in plan.explain(optimized=False)
    if reads_files or any(prefix in data for prefix in PICKLE_PREFIXES):
        return None
    return sha256(data).hexdigest()


def fingerprint_spec(spec: ReadSpec) -> str | None:
    """A digest of `spec` without its files and the plan of `prepare`, which needs a schema."""
    column_groups = (
        spec.columns,
        spec.key_columns,
        [spec.weight],
        [spec.count],
        spec.where,
        list(spec.computed_columns.values()),
    )
    plans = {
        (group_index, index): fingerprint_plan(column)
        for group_index, group in enumerate(column_groups)
        for index, column in enumerate(group)
        if isinstance(column, pl.Expr)
    }
    if None in plans.values():
        return None
    names = [
        [column if isinstance(column, str) else None for column in group] for group in column_groups
    ]
    is_range = [isinstance(key, NumericRanges) for key in spec.by]
    roles = (spec.labels, spec.scores, spec.times, spec.entities, is_range)
    reads = (spec.prepare_reads, list(spec.computed_columns), spec.extra_columns)
    prepare_name = getattr(spec.prepare, "__qualname__", type(spec.prepare).__name__)
    join = spec.join and replace(spec.join, sources=())
    return compute_digest(
        names,
        plans,
        roles,
        reads,
        spec.retyped_columns,
        spec.text,
        prepare_name,
        join,
        spec.score_bits,
        spec.score_sums,
    )
