"""One model on different rows: groups or periods against a reference."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from polars_f1.evaluation_spec import build_evaluation_spec
from polars_f1.inference.estimate import METRIC_INDEX
from polars_f1.inference.p_values import adjust_p_values_holm
from polars_f1.methods.comparison import ROW_ORDER, estimate_comparison, list_error_columns
from polars_f1.methods.docstrings import document_parameters
from polars_f1.metrics.registry import parse_metric_names
from polars_f1.metrics.sufficient_statistics import LABEL
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, IntoColumn, Keys, MissingLabels, Namespace, Target
from polars_f1.spec.slice_keys import By, SearchKeys
from polars_f1.spec.slices import GROUP, SliceSpec
from polars_f1.spec.thresholds import Threshold

TEST_COLUMNS = ["low", "high", "ratio", "ratio_low", "ratio_high", "p_value"]


@document_parameters
def gaps(
    self: Namespace,
    y_true: Target,
    y_pred: Target,
    *,
    between: IntoColumn | Sequence[IntoColumn],
    reference: object = None,
    adjust_for: SearchKeys | None = None,
    metrics: str | Iterable[str] = ("accuracy", "f1_macro"),
    ci: float = 0.95,
    by: By = None,
    labels: Iterable[Label] | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    zero_division: float | None = None,
    approximate: bool | float = False,
    missing_labels: MissingLabels = None,
    label_strata: Keys = None,
    **metric_parameters: Any,
) -> pl.LazyFrame:
    """How far one model's metrics differ between groups or periods, with intervals and tests.

    Both macro averages are over the same classes: by default, those that are true on both sides.

    Parameters
    ----------
    metrics
        The rates of `summary`. A name such as `"recall_each"` gives a row for each class.
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*by, <between>, metric, label, value, reference, difference, low, high,
        ratio, ratio_low, ratio_high, p_value, p_adjusted, support`. `p_adjusted` is Holm's, over
        the groups of a slice. In a slice that lacks the reference, the comparison is null.
        `support` is the metric's denominator in the group. `approximate` adds `error` after
        `difference`, and `adjust_for` adds `unmatched_share` at the end.

    Examples
    --------
    >>> df = pl.DataFrame({"group": list("aabb"), "y": 1, "ok": [1, 0] * 2, "n": [80, 20, 60, 40]})
    >>> table = df.metrics.gaps(
    ...     "y", "ok", between="group", reference="a", metrics="selection_rate", count="n"
    ... )
    >>> table.select("group", pl.col("ratio", "ratio_low", "ratio_high").round(2)).collect().rows()
    [('b', 0.75, 0.62, 0.9)]
    """
    source = InputFrame(
        self.frame,
        weight,
        count,
        cluster=cluster,
        missing_labels=missing_labels,
        label_strata=label_strata,
    )
    slices = SliceSpec(source, by).with_comparison_groups(source, between, reference)
    spec = build_evaluation_spec(
        source,
        slices,
        {"y_true": y_true, "y_pred": y_pred},
        parse_metric_names(metrics),
        labels=labels,
        pos_label=pos_label,
        threshold=threshold,
        zero_division=zero_division,
        parameters=metric_parameters,
        approximate=approximate,
        adjust_for=adjust_for,
    )
    table = estimate_comparison(spec, ci)
    # A slice that has only the reference has no group to report.
    table = table.filter(
        pl.col("slice_labelled_candidate") + pl.col("slice_unlabelled_candidate") > 0
    )
    family_keys = [*(key for key in slices.keys if key != GROUP), METRIC_INDEX, LABEL]
    table = table.with_columns(p_adjusted=adjust_p_values_holm(pl.col("p_value"), family_keys))
    columns = [
        pl.col("metric"),
        pl.col(LABEL),
        pl.col("value_candidate").alias("value"),
        pl.col("value_baseline").alias("reference"),
        pl.col("difference"),
        *list_error_columns(source, approximate),
        *map(pl.col, [*TEST_COLUMNS, "p_adjusted"]),
        pl.col("support_candidate").fill_null(0).cast(source.count_dtype).alias("support"),
    ]
    if adjust_for is not None:
        columns.append(pl.col("unmatched_share"))
    return slices.sort_and_name(table, columns, ROW_ORDER)
