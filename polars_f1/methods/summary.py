"""One row of metrics for each slice."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from polars_f1.evaluation_spec import MacroLabels, build_evaluation_spec
from polars_f1.evaluator import Evaluator
from polars_f1.methods.docstrings import document_parameters
from polars_f1.metrics.registry import parse_metric_names, validate_slice_metric
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, IntoColumn, Keys, MissingLabels, Namespace, Target
from polars_f1.spec.slice_keys import By
from polars_f1.spec.slices import SliceSpec
from polars_f1.spec.thresholds import Threshold

DEFAULT_METRICS = ("accuracy", "precision_macro", "recall_macro", "f1_macro", "f1_weighted")


@document_parameters
def summary(
    self: Namespace,
    y_true: Target,
    y_pred: Target,
    *,
    metrics: str | Iterable[str] = DEFAULT_METRICS,
    by: By = None,
    labels: Iterable[Label] | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    zero_division: float | None = None,
    ci: float | None = None,
    macro_labels: MacroLabels = "observed",
    approximate: bool | float = False,
    missing_labels: MissingLabels = None,
    label_strata: Keys = None,
    **metric_parameters: Any,
) -> pl.LazyFrame:
    """One row of metrics for each slice.

    Parameters
    ----------
    metrics
        Metrics of the whole table such as `"accuracy"`, averages such as `"f1_macro"`, and bare
        per-class names such as `"f1"`, which mean the class `pos_label`. A metric of scores,
        such as `"roc_auc"` or `"log_loss"`, reads `y_pred` as scores.
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*by, *metrics, support, unlabelled, unpredicted`.

    Examples
    --------
    >>> df = pl.DataFrame({"city": list("aabb"), "y": [1, 0, 1, 1], "y_hat": [1, 0, 0, 1]})
    >>> df.metrics.summary("y", "y_hat", metrics=["accuracy", "f1"], by="city").collect()
    shape: (2, 6)
    ┌──────┬──────────┬──────────┬─────────┬────────────┬─────────────┐
    │ city ┆ accuracy ┆ f1       ┆ support ┆ unlabelled ┆ unpredicted │
    │ ---  ┆ ---      ┆ ---      ┆ ---     ┆ ---        ┆ ---         │
    │ str  ┆ f64      ┆ f64      ┆ i64     ┆ i64        ┆ i64         │
    ╞══════╪══════════╪══════════╪═════════╪════════════╪═════════════╡
    │ a    ┆ 1.0      ┆ 1.0      ┆ 2       ┆ 0          ┆ 0           │
    │ b    ┆ 0.5      ┆ 0.666667 ┆ 2       ┆ 0          ┆ 0           │
    └──────┴──────────┴──────────┴─────────┴────────────┴─────────────┘
    """
    source = InputFrame(
        self.frame,
        weight,
        count,
        cluster=cluster,
        missing_labels=missing_labels,
        label_strata=label_strata,
    )
    slices, names = SliceSpec(source, by), parse_metric_names(metrics)
    spec = build_evaluation_spec(
        source,
        slices,
        {"y_true": y_true, "y_pred": y_pred},
        names,
        labels=labels,
        pos_label=pos_label,
        threshold=threshold,
        zero_division=zero_division,
        macro_labels=macro_labels,
        parameters=metric_parameters,
        approximate=approximate,
    )
    evaluator, columns = Evaluator(spec, ci), []
    for metric in spec.metrics:
        validate_slice_metric(metric)
        dtype = source.count_dtype if metric.is_count else pl.Float64
        columns += [
            pl.col(metric.name + suffix).cast(dtype) for suffix in evaluator.list_columns(metric)
        ]
    columns.append(pl.col("support").cast(source.count_dtype))
    columns += [pl.col("unlabelled").cast(pl.Int64), pl.col("unpredicted").cast(pl.Int64)]
    return slices.name_columns(
        evaluator.tabulate_slices(["support", "unlabelled", "unpredicted"]), columns
    )
