"""Two models on the same rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from polars_f1.errors import InputError, format_values
from polars_f1.evaluation_spec import build_evaluation_spec, reads_unlabelled_weights
from polars_f1.inference.estimate import METRIC_INDEX
from polars_f1.inference.p_values import adjust_p_values_holm
from polars_f1.methods.comparison import ROW_ORDER, estimate_comparison, list_error_columns
from polars_f1.methods.counts import build_counts_table
from polars_f1.methods.docstrings import document_parameters
from polars_f1.metrics.registry import needs_scores, parse_metric_names
from polars_f1.metrics.sufficient_statistics import LABEL
from polars_f1.spec.class_scores import ClassScores
from polars_f1.spec.dtypes import Label
from polars_f1.spec.entities import Entities
from polars_f1.spec.frame import (
    InputFrame,
    IntoColumn,
    Keys,
    MissingLabels,
    Namespace,
    Target,
    to_list,
)
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.ranked_labels import RankedLabels
from polars_f1.spec.slice_keys import By
from polars_f1.spec.slices import SliceSpec
from polars_f1.spec.thresholds import Threshold, resolve_model_thresholds

MAX_CANDIDATES = 50


@document_parameters
def compare(
    self: Namespace,
    y_true: Target,
    baseline: Target,
    candidate: Target | list[Target],
    *,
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
    """Two models on the same rows: candidate less baseline, with an interval and a paired test.

    Both macro averages are over the same classes: by default, those that are true in the slice.
    `log_loss`, `brier` and `ece` use the rows that both models scored.

    Parameters
    ----------
    baseline, candidate
        The predictions of the two models, in any form that `y_pred` takes elsewhere.
        `candidate` may be a list of models, which are all read in one scan.
    metrics
        The rates of `summary`. A name such as `"recall_each"` gives a row for each class.
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*by, metric, label, baseline, candidate, difference, low, high, p_value,
        support, unlabelled, unpredicted_baseline, unpredicted_candidate`. The interval excludes 0
        exactly when `p_value` is under `1 - ci`. A list of candidates adds `model` before `metric`,
        and Holm's `p_adjusted` after `p_value`. `approximate` adds `error` after `difference`.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 1, 1], "old": [1, 0, 1], "new": [1, 1, 0], "n": [70, 25, 5]})
    >>> table = df.metrics.compare("y", "old", "new", metrics="accuracy", count="n")
    >>> table.select("metric", "difference", "low", "high", "p_value").collect()
    shape: (1, 5)
    ┌──────────┬────────────┬──────────┬──────────┬──────────┐
    │ metric   ┆ difference ┆ low      ┆ high     ┆ p_value  │
    │ ---      ┆ ---        ┆ ---      ┆ ---      ┆ ---      │
    │ str      ┆ f64        ┆ f64      ┆ f64      ┆ f64      │
    ╞══════════╪════════════╪══════════╪══════════╪══════════╡
    │ accuracy ┆ 0.2        ┆ 0.096435 ┆ 0.303565 ┆ 0.000261 │
    └──────────┴────────────┴──────────┴──────────┴──────────┘
    """
    source = InputFrame(
        self.frame,
        weight,
        count,
        cluster=cluster,
        missing_labels=missing_labels,
        label_strata=label_strata,
    )
    names = parse_metric_names(metrics)
    labels = labels if labels is None or isinstance(labels, str | set) else list(labels)

    def compare_model(model: Target, model_threshold: Threshold) -> pl.LazyFrame:
        targets = {"y_true": y_true, "baseline": baseline, "candidate": model}
        return estimate_comparison(
            build_evaluation_spec(
                source,
                slices,
                targets,
                names,
                labels=labels,
                pos_label=pos_label,
                threshold=model_threshold,
                zero_division=zero_division,
                parameters=metric_parameters,
                approximate=approximate,
            ),
            ci,
        )

    estimates = [
        pl.col("metric"),
        pl.col(LABEL),
        pl.col("value_baseline").alias("baseline"),
        pl.col("value_candidate").alias("candidate"),
        pl.col("difference"),
        *list_error_columns(source, approximate),
        *map(pl.col, ["low", "high", "p_value"]),
    ]
    row_counts = [
        pl.col("true_support_candidate").fill_null(0).cast(source.count_dtype).alias("support"),
        pl.col("slice_unlabelled_candidate").cast(pl.Int64).alias("unlabelled"),
        pl.col("slice_unpredicted_baseline").cast(pl.Int64).alias("unpredicted_baseline"),
        pl.col("slice_unpredicted_candidate").cast(pl.Int64).alias("unpredicted_candidate"),
    ]
    if not isinstance(candidate, list | tuple):
        slices = SliceSpec(source, by)
        return slices.sort_and_name(
            compare_model(candidate, threshold), [*estimates, *row_counts], ROW_ORDER
        )

    models = _name_candidates(source, candidate)
    thresholds = _split_thresholds(
        threshold, _get_model_name(source, baseline, "baseline"), list(models)
    )
    columns = [*to_list(by), *to_list(cluster), y_true, baseline, *candidate]
    are_labels = threshold is None and not any(map(needs_scores, names))
    if (
        are_labels
        and not source.is_reweighted
        and all(isinstance(column, str) for column in columns)
    ):
        # Counting all models together avoids buffering the rows for each comparison in turn.
        if not any(map(reads_unlabelled_weights, names)):
            source.is_weight_optional = LabelSpec(source, {"y_true": y_true}).is_unlabelled
        counts = build_counts_table(source, list(dict.fromkeys(columns)), SliceSpec(source, None))
        source = InputFrame(counts, cluster=cluster, missing_labels=missing_labels)
    if not (approximate and source.can_scan_again):
        source = source.with_cached_frame()
    slices = SliceSpec(source, by)
    tables = [
        compare_model(model, thresholds[name]).with_columns(model=pl.lit(name), model_index=index)
        for index, (name, model) in enumerate(models.items())
    ]
    p_adjusted = adjust_p_values_holm(pl.col("p_value"), [*slices.keys, METRIC_INDEX, LABEL])
    table = pl.concat(tables, how="diagonal_relaxed").with_columns(p_adjusted=p_adjusted)
    result_columns = [pl.col("model"), *estimates, pl.col("p_adjusted"), *row_counts]
    return slices.sort_and_name(table, result_columns, ["model_index", *ROW_ORDER])


def _get_model_name(source: InputFrame, model: Target, default: str) -> str:
    if isinstance(model, Mapping):
        return default
    return source.column(
        model.column if isinstance(model, ClassScores | Entities | RankedLabels) else model, default
    ).name


def _name_candidates(source: InputFrame, candidates: Sequence[Target]) -> dict[str, Target]:
    models = {
        _get_model_name(source, model, f"candidate {number}"): model
        for number, model in enumerate(candidates, 1)
    }
    if not 0 < len(models) == len(candidates) <= MAX_CANDIDATES:
        raise InputError(
            f"A list of candidates takes 1 to {MAX_CANDIDATES} models, each with its own name. "
            f"These {len(candidates)} are named {format_values(models)}. Rename one with .alias."
        )
    return models


def _split_thresholds(
    threshold: Threshold, baseline: str, candidates: list[str]
) -> dict[str, Threshold]:
    """For each candidate, the `threshold` of its own comparison with the baseline."""
    if not isinstance(threshold, Mapping):
        return dict.fromkeys(candidates, threshold)
    by_model = resolve_model_thresholds(
        threshold, {"baseline": baseline} | {name: name for name in candidates}
    )
    return {
        name: {"baseline": by_model["baseline"], "candidate": by_model[name]} for name in candidates
    }
