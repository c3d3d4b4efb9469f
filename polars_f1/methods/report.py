"""Per-class metrics and their averages."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from polars_f1.errors import InputError, format_values
from polars_f1.evaluation_spec import MacroLabels, build_evaluation_spec
from polars_f1.methods.docstrings import document_parameters
from polars_f1.methods.report_layout import MISSING_KINDS, build_report
from polars_f1.metrics.registry import (
    DEFINITIONS,
    ENTRIES,
    build_unknown_metric_error,
    parse_metric_names,
)
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, IntoColumn, Keys, MissingLabels, Namespace, Target
from polars_f1.spec.labels import validate_no_pos_label
from polars_f1.spec.slice_keys import By
from polars_f1.spec.slices import SliceSpec
from polars_f1.spec.thresholds import Threshold


@document_parameters
def report(
    self: Namespace,
    y_true: Target,
    y_pred: Target,
    *,
    metrics: str | Iterable[str] = ("precision", "recall", "f1"),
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
    **per_class_parameters: Any,
) -> pl.LazyFrame:
    """Per-class metrics and their averages.

    Parameters
    ----------
    metrics
        Per-class rates such as `"f1"` and `"roc_auc"`, and the
        counts `"tp"`, `"fp"`, `"fn"` and `"tn"`.
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*by, kind, label, *metrics, support`. `kind` is `class`, then `micro`,
        `macro`, `weighted` and, for multilabel data, `samples`. Last come the counts that are
        positive, in `support`: `unlabelled` and `unpredicted` rows, true labels that `labels`
        has `excluded`, and the labelled `sentences` of entities.

    Examples
    --------
    >>> df = pl.DataFrame({"y": ["a", "a", "b", "b"], "y_hat": ["a", "b", "b", "b"]})
    >>> df.metrics.report("y", "y_hat").collect()
    shape: (5, 6)
    ┌──────────┬───────┬───────────┬────────┬──────────┬─────────┐
    │ kind     ┆ label ┆ precision ┆ recall ┆ f1       ┆ support │
    │ ---      ┆ ---   ┆ ---       ┆ ---    ┆ ---      ┆ ---     │
    │ str      ┆ str   ┆ f64       ┆ f64    ┆ f64      ┆ i64     │
    ╞══════════╪═══════╪═══════════╪════════╪══════════╪═════════╡
    │ class    ┆ a     ┆ 1.0       ┆ 0.5    ┆ 0.666667 ┆ 2       │
    │ class    ┆ b     ┆ 0.666667  ┆ 1.0    ┆ 0.8      ┆ 2       │
    │ micro    ┆ null  ┆ 0.75      ┆ 0.75   ┆ 0.75     ┆ 4       │
    │ macro    ┆ null  ┆ 0.833333  ┆ 0.75   ┆ 0.733333 ┆ 4       │
    │ weighted ┆ null  ┆ 0.833333  ┆ 0.75   ┆ 0.733333 ┆ 4       │
    └──────────┴───────┴───────────┴────────┴──────────┴─────────┘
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
    for name in names:
        _validate_per_class(name)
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
        parameters=per_class_parameters,
        approximate=approximate,
    )
    label_spec = spec.label_spec
    if spec.single_score_label is None or label_spec.predictions:
        validate_no_pos_label(label_spec, "report")
    averages, count_kinds = ["micro", "macro", "weighted"], list(MISSING_KINDS)
    if label_spec.entities:
        count_kinds.append("sentences")
    elif label_spec.is_multilabel:
        averages.append("samples")
    if label_spec.has_explicit_labels and not label_spec.entities:
        count_kinds.append("excluded")
    return build_report(spec, names, averages, count_kinds, ci)


def _validate_per_class(name: str) -> None:
    if name in DEFINITIONS and DEFINITIONS[name].averages:
        return
    valid_names = [key for key, definition in DEFINITIONS.items() if definition.averages]
    choices = (
        f"report takes per-class metrics and adds their averages: {format_values(valid_names)}."
    )
    if name in ENTRIES:
        raise InputError(f"{name!r} is a metric for summary. {choices}")
    raise build_unknown_metric_error(name, valid_names, choices)
