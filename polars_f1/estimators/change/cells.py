"""The table that a decomposition reads, with the totals of each stratum and slice on every row.

A cell is one combination of `SLICE`, `ARM`, `STRATUM`, `PREDICTION` and any `UNIT`. A stratum is
one combination of the keys and the true class in one slice. It is matched if both arms have it.
"""

from collections.abc import Sequence

import polars as pl

from polars_f1.aggregation.strata import TRUTH, StratumKey
from polars_f1.aggregation.weights import get_weight_columns
from polars_f1.errors import InputError, format_values
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.sufficient_statistics import ARM, ROWS, UNIT, WEIGHT, WEIGHT_SQ
from polars_f1.spec.numeric_ranges import merge_bins

SLICE, STRATUM = "slice", "stratum"
ARMS = (0, 1)
MAX_STRATA = 1_000_000
# Finer bins would leave many strata with rows in one arm only.
RANGE_BIN_COUNT = 16

arm, weight, is_matched = pl.col(ARM), pl.col(WEIGHT), pl.col("is_matched")
# By arm: the weight of the stratum, of the slice's matched strata, and of the whole slice.
STRATUM_WEIGHTS = [pl.col(f"stratum_weight:{index}") for index in ARMS]
MATCHED_WEIGHTS = [pl.col(f"matched_weight:{index}") for index in ARMS]
SLICE_WEIGHTS = [pl.col(f"slice_weight:{index}") for index in ARMS]


def select_own_arm(values: Sequence[pl.Expr]) -> pl.Expr:
    return pl.when(arm == 0).then(values[0]).otherwise(values[1])


def build_cells(
    counts: pl.DataFrame, spec: EvaluationSpec, keys: Sequence[StratumKey], metric: Metric
) -> pl.DataFrame:
    """`counts` is the result of `count_strata`, with `SLICE`."""
    weights = metric.statistic.select_weights(get_weight_columns(spec.source))
    cells = counts.lazy().with_columns(
        pl.col(weights.weight).cast(pl.Float64).alias(WEIGHT),
        pl.col(weights.weight_sq).cast(pl.Float64).alias(WEIGHT_SQ),
    )
    cells = cells.filter(
        weight > 0, pl.col(TRUTH).is_not_null() | (metric.is_reweighted or not metric.needs_truth)
    )
    for key in keys:
        if key.is_range:
            cells = merge_bins(cells, key.name, weight, [SLICE], RANGE_BIN_COUNT)
    stratum_keys = [SLICE, *(key.name for key in keys), TRUTH]
    table = (
        cells.with_row_index(STRATUM).with_columns(pl.first(STRATUM).over(stratum_keys)).collect()
    )
    if (stratum_count := table[STRATUM].n_unique()) > MAX_STRATA:
        raise InputError(
            f"The keys {format_values(key.column.name for key in keys)} and the true class give "
            f"{stratum_count:,} strata, and the limit is {MAX_STRATA:,}. Use fewer or coarser "
            "keys, and numeric_ranges for a number."
        )

    def sum_by_arm(name: str, values: pl.Expr, group: str) -> list[pl.Expr]:
        return [
            (values * (arm == index)).sum().over(group).alias(f"{name}:{index}") for index in ARMS
        ]

    # A cluster's weight is squared as a whole. Each of its cells takes its part of that square.
    unit_square = pl.col(WEIGHT_SQ)
    if UNIT in table:
        unit_square = weight * weight.sum().over(STRATUM, ARM, UNIT)
    return (
        table.lazy()
        .with_columns(pl.col(ROWS).cast(pl.Float64), unit_square=unit_square)
        .with_columns(
            *sum_by_arm("stratum_weight", weight, STRATUM),
            *sum_by_arm("stratum_square", pl.col("unit_square"), STRATUM),
            *sum_by_arm("slice_weight", weight, SLICE),
        )
        .with_columns(is_matched=(STRATUM_WEIGHTS[0] > 0) & (STRATUM_WEIGHTS[1] > 0))
        .with_columns(sum_by_arm("matched_weight", weight * is_matched, SLICE))
        .collect(engine="in-memory")
    )
