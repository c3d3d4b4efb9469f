"""The counts reduced to right and wrong rows, for the searches over segments."""

from dataclasses import dataclass

import polars as pl

from polars_f1.diagnostics.changes import PERIOD, Timeline
from polars_f1.diagnostics.log_counts import BASELINE, PREDICTION, TRUTH, LogCounts
from polars_f1.methods.counts import merge_counts
from polars_f1.spec.frame import STORED_WEIGHT_SQ

IS_ERROR, IS_BASELINE_ERROR, STRATUM = "is_error", "is_baseline_error", "stratum"
# With more keys, few rows of the counts differ only in their prediction, so merging gains nothing.
MAX_MERGED_KEYS = 5


@dataclass(frozen=True, eq=False)
class ErrorTable:
    """The labelled rows that can have one kind of error: "wrong", "missed" or "false_alarm".

    `STRATUM` is one true class in one period. A segment is compared with the other rows of its
    strata, so it is not reported for having hard classes, or for starting after a general fall.
    `TRUTH` and `PREDICTION` are recoded so that their accuracy is the proportion without an error.
    """

    kind: str
    table: pl.DataFrame


def build_error_tables(counts: LogCounts, timeline: Timeline | None) -> list[ErrorTable]:
    models = {IS_ERROR: PREDICTION} | ({IS_BASELINE_ERROR: BASELINE} if counts.baseline else {})
    table = counts.table.drop_nulls(TRUTH).with_columns(
        (timeline.build_period_index() if timeline else pl.lit(0)).alias(PERIOD),
        *(_restrict_to_focus(counts, pl.col(name)) for name in (TRUTH, *models.values())),
    )
    truth, stratum, period = pl.col(TRUTH), pl.col(STRATUM), pl.col(PERIOD).cast(pl.Int64)
    table = table.with_columns(
        (truth.rank("dense") * (period.max() + 1) + period).cast(pl.UInt32).alias(STRATUM),
        **{name: truth.ne_missing(pl.col(model)) for name, model in models.items()},
    ).drop(*models.values(), PERIOD)
    # The stratum determines the true class, which only a focus on one class still needs.
    table = table if counts.has_one_class else table.drop(TRUTH)
    if len(counts.keys) <= MAX_MERGED_KEYS:
        table = merge_counts(table)
    parts = {"wrong": table}
    if counts.has_one_class:
        parts = {"missed": table.filter(truth), "false_alarm": table.filter(~truth)}
    recoded = {TRUTH: stratum, PREDICTION: pl.when(IS_ERROR).then(0).otherwise(stratum)}
    return [
        ErrorTable(kind, part.with_columns(**recoded))
        for kind, part in parts.items()
        if not part.is_empty()
    ]


def compute_error_rate(counts: LogCounts, rows: pl.DataFrame, column: str = IS_ERROR) -> float:
    rate = (counts.weight * pl.col(column)).sum() / counts.weight.sum()
    return float(rows.select(rate).item())


def compute_design_effect(counts: LogCounts, rows: pl.DataFrame) -> float:
    """The weight that is worth one independent row. A part of `rows` may lack their heavy ones."""
    if not counts.source.is_weighted or rows.is_empty():
        return 1.0
    return float(rows.select(pl.sum(STORED_WEIGHT_SQ) / counts.weight.sum()).item())


def _restrict_to_focus(counts: LogCounts, label: pl.Expr) -> pl.Expr:
    """All classes outside the focus become one, which a missing prediction belongs to."""
    if counts.focus is None:
        return label
    if counts.has_one_class:
        return label.is_in(counts.focus.implode()).fill_null(False)
    return label.replace_strict(counts.focus, range(len(counts.focus)), default=-1)
