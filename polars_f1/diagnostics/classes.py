"""Each class, ranked by the rows that it loses, and what those rows are predicted as."""

from collections.abc import Sequence

import polars as pl

from polars_f1.diagnostics.findings import Analysis, Finding, Row
from polars_f1.diagnostics.log_counts import LogCounts, read_estimate
from polars_f1.diagnostics.significance import compute_effective_size, is_below_overall
from polars_f1.namespace import Metrics

MAX_CLASSES, MAX_MATRIX_CLASSES = 200, 12
# A confusion is named if it has this proportion of a class's errors, up to this many of them.
MIN_CONFUSION_PROPORTION, MAX_CONFUSIONS = 0.2, 2
# A rare class has a lower precision than others even with equal error rates. So it is a finding
# only if it is surely below this, or below the second bound where the headline already states it.
MAX_LOW_PRECISION, MAX_LOW_HEADLINE_PRECISION = 0.5, 0.25
RATES = ["recall", "precision", "f1"]
truth, prediction, count = pl.col("y_true"), pl.col("y_pred"), pl.col("count")


def analyze_classes(counts: LogCounts) -> Analysis:
    metrics = Metrics(counts.totals)
    options = counts.build_options(counts.labels)
    report = metrics.report(
        counts.truth, counts.prediction, metrics=[*RATES, "tp", "fp", "fn"], **options
    ).collect()
    overall = report.filter(kind="micro").row(0, named=True)
    ranked = _rank_classes(counts, report.filter(kind="class"), overall)
    shown = ranked.head(MAX_CLASSES)
    matrix = None
    if counts.label_spec.entities or not counts.label_spec.is_multilabel:
        matrix = metrics.confusion_matrix(counts.truth, counts.prediction).collect()
        if not counts.label_spec.entities:
            matrix = matrix.drop_nulls("y_true")
    predicted_as = _list_confusions(matrix, shown["label"], truth, prediction)
    true_classes = _list_confusions(matrix, shown["label"], prediction, truth)
    rows = [
        _describe_class(counts, row, predicted_as[row["label"]], true_classes[row["label"]])
        for row in shown.rows(named=True)
    ]
    findings = []
    for kind, rate, errors in (
        ("low_recall", "recall", "fn"),
        ("low_precision", "precision", "fp"),
    ):
        weak_rows = sorted((row for row in rows if row[f"has_{kind}"]), key=lambda x: -x[errors])
        if weak_rows:
            class_count = ranked[f"has_{kind}"].sum()
            findings.append(
                Finding(
                    kind,
                    {"classes": weak_rows, "class_count": class_count, "overall": overall[rate]},
                )
            )
    matrix_labels = []
    for row in shown.rows(named=True):
        partners = [other for other, _ in predicted_as[row["label"]] if row["has_low_recall"]]
        matrix_labels += [row["label"], *partners]
    data = {
        "rows": rows,
        "class_count": len(ranked),
        "matrix": matrix,
        "matrix_labels": _select_matrix_labels(ranked["label"], matrix_labels),
    }
    return Analysis(data, findings, is_tested=ranked["recall_high"].count() > 0)


def _rank_classes(counts: LogCounts, classes: pl.DataFrame, overall: Row) -> pl.DataFrame:
    """Weak classes first, and within each part by their missed rows or false alarms."""
    is_below = {}
    for rate in ("recall", "precision"):
        value, low, high = (pl.col(rate + suffix) for suffix in ("", "_low", "_high"))
        size = compute_effective_size(value, low, high, counts.ci)
        is_below[rate] = is_below_overall(value, size, overall[rate], search_count=2)
    has_low_recall = is_below["recall"]
    has_low_precision = is_below["precision"] & (pl.col("precision_high") < MAX_LOW_PRECISION)
    if counts.has_one_class and len(classes) <= 2:  # The headline is about this class.
        has_low_recall = pl.lit(False)
        has_low_precision = pl.col("precision_high") < MAX_LOW_HEADLINE_PRECISION
    classes = classes.with_columns(
        has_low_recall=has_low_recall, has_low_precision=has_low_precision.fill_null(False)
    )
    is_weak = pl.col("has_low_recall") | pl.col("has_low_precision")
    lost_rows = pl.max_horizontal("fn", pl.col("fp") * pl.col("has_low_precision"))
    return classes.sort(is_weak, lost_rows, descending=True, maintain_order=True)


def _list_confusions(
    matrix: pl.DataFrame | None, labels: pl.Series, own: pl.Expr, other: pl.Expr
) -> dict[object, list[tuple[object, float]]]:
    """For each of `labels` in column `own`, the main values of `other` among its errors."""
    confusions: dict[object, list[tuple[object, float]]] = {label: [] for label in labels}
    if matrix is None:
        return confusions
    main_errors = (
        matrix.filter(own.is_in(labels.implode()), own.ne_missing(other))
        .filter(count >= MIN_CONFUSION_PROPORTION * count.sum().over(own))
        .sort(count, descending=True, maintain_order=True)
        .filter(pl.int_range(pl.len()).over(own) < MAX_CONFUSIONS)
    )
    for label, other_label, amount in main_errors.select(own, other, count).iter_rows():
        confusions[label].append((other_label, amount))
    return confusions


def _describe_class(
    counts: LogCounts,
    row: Row,
    predicted_as: Sequence[tuple[object, float]],
    true_classes: Sequence[tuple[object, float]],
) -> Row:
    """In a confusion, the label None is a missing prediction or, for entities, no entity."""

    def describe_confusions(confusions: Sequence[tuple[object, float]]) -> list[Row]:
        return [{"label": counts.get_class_value(label), "count": n} for label, n in confusions]

    return {
        "label": counts.get_class_value(row["label"]),
        **{rate: read_estimate(row, rate) for rate in RATES},
        **{name: row[name] for name in ("tp", "fp", "fn", "support")},
        "has_low_recall": row["has_low_recall"],
        "has_low_precision": row["has_low_precision"],
        "predicted_as": describe_confusions(predicted_as),
        "true_classes": describe_confusions(true_classes),
    }


def _select_matrix_labels(classes: pl.Series, preferred: Sequence[object]) -> pl.Series:
    reported = set(classes)
    labels = [label for label in dict.fromkeys(preferred) if label in reported]
    return pl.Series(labels[:MAX_MATRIX_CLASSES], dtype=classes.dtype).sort()
