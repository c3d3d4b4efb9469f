"""The lazy tables of a decomposition.

The counts by stratum are one streaming query. The arithmetic on them has data-dependent steps, so
it runs eagerly in a callback of that query.
"""

from collections.abc import Callable, Mapping, Sequence

import polars as pl

from polars_f1.aggregation.strata import TRUTH, StratumKey, count_strata
from polars_f1.errors import InputError
from polars_f1.estimators.change.cells import SLICE, build_cells
from polars_f1.estimators.change.effects import EFFECTS, build_interval, estimate_effects
from polars_f1.estimators.change.populations import add_population_columns
from polars_f1.estimators.change.segments import SUBSET, search_segments
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.inference.estimate import METRIC_INDEX
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.sufficient_statistics import ARM, ROWS

ROW_INDEX = "row_index"
KIND_ORDER = [*EFFECTS, "segment_performance", "segment_mix"]
EFFECT_COLUMNS = [
    "reference_share",
    "share",
    "reference_value",
    "value",
    "effect",
    "low",
    "high",
    "p_value",
    "support",
]
ADJUSTED_COLUMNS = [
    "difference",
    "low",
    "high",
    "ratio",
    "ratio_low",
    "ratio_high",
    "p_value",
    "unmatched_share",
]
# An adjusted difference describes only the matched strata. Above this share of other rows in
# either arm it is null, so that a gate fails.
MAX_UNMATCHED_SHARE = 0.1


def validate_decomposable(spec: EvaluationSpec, purpose: str) -> None:
    if spec.label_spec.entities or spec.label_spec.is_multilabel:
        raise InputError(f"{purpose} takes one label a row. Pass one label's indicator columns.")
    for metric in spec.metrics:
        validate_decomposable_metric(metric, purpose)


def validate_decomposable_metric(metric: Metric, purpose: str) -> None:
    if metric.kind != "labels":
        raise InputError(
            f"{purpose} takes metrics of labels, but {metric.name!r} is one of scores."
        )
    if metric.is_count:
        raise InputError(f"{purpose} takes rates, but {metric.name!r} is a count.")
    if metric.is_per_class:
        raise InputError(
            f"{purpose} takes one value for each slice, but {metric.name!r} has one for each "
            f"class. Ask for an average, or for {metric.name.removesuffix('_each')!r} "
            "with pos_label."
        )


def explain_difference(
    spec: EvaluationSpec, keys: Sequence[StratumKey], depth: int, top: int, z: float
) -> pl.LazyFrame:
    """The effects and the top segments of each slice. `ROW_INDEX` orders them within a slice."""
    counts = count_strata(spec, keys)
    input_schema = counts.collect_schema()
    schema = {
        **{key: input_schema[key] for key in spec.slices.keys},
        "kind": pl.String(),
        **{key.name: pl.String() if key.is_range else input_schema[key.name] for key in keys},
        TRUTH: input_schema[TRUTH],
        SUBSET: pl.Int32(),
        **dict.fromkeys(EFFECT_COLUMNS, pl.Float64()),
        ROW_INDEX: pl.UInt32(),
    }

    def explain_counts(counts: pl.DataFrame, slices: pl.DataFrame) -> pl.DataFrame:
        metric = spec.metrics[0]
        cells = add_population_columns(build_cells(counts, spec, keys, metric), spec, metric)
        tables = [estimate_effects(cells, z)]
        if top:
            defined = tables[0].filter(pl.col("effect").is_not_null(), kind="total")
            tables.append(
                search_segments(cells, keys, depth, top, z).join(
                    defined, SLICE, "semi", maintain_order="left"
                )
            )
        table = pl.concat(tables, how="diagonal_relaxed").with_row_index(ROW_INDEX)
        # A slice without labels has no cells, and gets null effects.
        expected = slices.select(SLICE).join(pl.DataFrame({"kind": list(EFFECTS)}), how="cross")
        missing = expected.join(table, SLICE, how="anti")
        table = pl.concat([table, missing], how="diagonal")
        kind_index = pl.col("kind").cast(pl.Enum(KIND_ORDER))
        table = table.sort(kind_index, ROW_INDEX).drop(ROW_INDEX).with_row_index(ROW_INDEX)
        return table.join(slices, SLICE)

    return _map_counts(counts, spec, explain_counts, schema)


def estimate_adjusted_differences(
    spec: EvaluationSpec, keys: Sequence[StratumKey], z: float
) -> pl.LazyFrame:
    """`ADJUSTED_COLUMNS` for each slice and `METRIC_INDEX`. The difference is `performance`."""
    counts = count_strata(spec, keys)
    input_schema = counts.collect_schema()
    schema = {
        **{key: input_schema[key] for key in spec.slices.keys},
        METRIC_INDEX: pl.Int32(),
        **dict.fromkeys(ADJUSTED_COLUMNS, pl.Float64()),
    }

    def adjust_counts(counts: pl.DataFrame, slices: pl.DataFrame) -> pl.DataFrame:
        tables = []
        for index, metric in enumerate(spec.metrics):
            cells = add_population_columns(build_cells(counts, spec, keys, metric), spec, metric)
            table = estimate_effects(cells, z).filter(kind="performance")
            tables.append(_select_adjusted(table, metric, z).with_columns(**{METRIC_INDEX: index}))
        return pl.concat(tables).join(slices, SLICE)

    return _map_counts(counts, spec, adjust_counts, schema)


def _select_adjusted(effects: pl.DataFrame, metric: Metric, z: float) -> pl.DataFrame:
    ratio = (pl.col("value") / pl.col("reference_value")).fill_nan(None)
    ratio = pl.when(metric.value_range.lowest >= 0).then(ratio)
    log_low, log_high = build_interval(ratio.log(), pl.col("ratio_variance"), pl.col("degrees"), z)
    columns = {
        "difference": pl.col("effect"),
        "low": pl.col("low"),
        "high": pl.col("high"),
        "ratio": ratio,
        "ratio_low": log_low.exp().fill_nan(None),
        "ratio_high": log_high.exp().fill_nan(None),
        "p_value": pl.col("p_value"),
    }
    unmatched_share = 1 - pl.min_horizontal("reference_share", "share")
    is_representative = unmatched_share <= MAX_UNMATCHED_SHARE
    return effects.select(
        SLICE,
        unmatched_share=unmatched_share,
        **{name: pl.when(is_representative).then(value) for name, value in columns.items()},
    )


def _map_counts(
    counts: pl.LazyFrame,
    spec: EvaluationSpec,
    compute: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame],
    schema: Mapping[str, pl.DataType],
) -> pl.LazyFrame:
    """Call `compute` with the collected counts and the keys of each `SLICE` that has arm 1."""

    def compute_table(counts: pl.DataFrame) -> pl.DataFrame:
        keys = spec.slices.keys
        counts = counts.with_row_index(SLICE).with_columns(pl.first(SLICE).over(keys))
        slices = counts.filter(pl.col(ARM) == 1, pl.col(ROWS) > 0).select(SLICE, *keys).unique()
        table = pl.DataFrame(schema=schema)
        if not slices.is_empty():
            table = pl.concat([table, compute(counts, slices)], how="diagonal_relaxed")
        return table.select(pl.col(name).cast(dtype) for name, dtype in schema.items())

    return counts.map_batches(
        compute_table,
        schema=schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )
