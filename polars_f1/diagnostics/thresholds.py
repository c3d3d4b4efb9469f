"""Whether to change the threshold of one score, and the operating points to choose from."""

from decimal import ROUND_FLOOR, Context, Decimal

import polars as pl

from polars_f1.diagnostics.findings import Analysis, Finding, Row
from polars_f1.diagnostics.log_counts import PREDICTION, TRUTH, LogCounts
from polars_f1.diagnostics.score_counts import HIGHEST_SCORE, SCORE
from polars_f1.diagnostics.significance import is_significant
from polars_f1.namespace import Metrics

MIN_GAIN = 0.01
# The lead metrics that weigh misses against false alarms. Others, such as recall, are highest
# when every row or no row is flagged.
OBJECTIVES = (
    "f1",
    "fbeta",
    "jaccard",
    "informedness",
    "accuracy",
    "balanced_accuracy",
    "mcc",
    "kappa",
)
# Beside the best value: the thresholds that reach these values of recall, and of precision.
TARGETS = (0.8, 0.95)
# Fewer flagged rows than this reach a precision by chance.
MIN_FLAGGED_PROPORTION_OF_POSITIVES = 0.05
RATES = ["precision", "recall", "f1"]
OUTCOMES = ["tp", "fp", "fn"]


def analyze_thresholds(counts: LogCounts, table: pl.DataFrame) -> Analysis:
    """`table` is that of `ScoreCounts`."""
    metrics, lead = Metrics(table), counts.lead
    objective = lead.public_name if lead.public_name in OBJECTIVES else None
    parameters = counts.metric_parameters
    curve = metrics.threshold_curve(
        TRUTH, SCORE, metrics=[*RATES, objective or "f1"], **parameters
    ).collect()
    report = metrics.report(TRUTH, PREDICTION, metrics=[*RATES, *OUTCOMES], labels=[True])
    current = report.select(*RATES, *OUTCOMES).collect().row(0, named=True)
    points = []
    recall, precision = pl.col("recall"), pl.col("precision")
    for target in TARGETS:
        reaching = curve.filter(recall >= target).head(1)
        points += [_describe_point(table, reaching, "recall", target)] if len(reaching) else []
    for target in TARGETS:
        reaching = curve.filter(precision >= target, recall >= MIN_FLAGGED_PROPORTION_OF_POSITIVES)
        reaching = reaching.top_k(1, by=["recall", "threshold"])
        points += [_describe_point(table, reaching, "precision", target)] if len(reaching) else []
    # A log of alerts alone has no row below the threshold, and so cannot show what is missed.
    has_unflagged_rows = not table[PREDICTION].all()
    findings = []
    if has_unflagged_rows and objective:
        best = curve.top_k(1, by=[pl.col(objective).fill_nan(None), "threshold"])
        if gain := _confirm_gain(counts, table, objective, best["threshold"], len(curve)):
            points.insert(0, _describe_point(table, best, "best", None))
            findings.append(Finding("better_threshold", {**points[0], **gain, "current": current}))
    data = {
        "objective": objective,
        "has_unflagged_rows": has_unflagged_rows,
        "current": current,
        "points": points if has_unflagged_rows else [],
        "curve": curve.select(pl.col("recall", "precision").round(3))
        .drop_nulls()
        .unique(maintain_order=True)
        .rows(),
    }
    return Analysis(data, findings)


def _confirm_gain(
    counts: LogCounts, table: pl.DataFrame, objective: str, threshold: pl.Series, test_count: int
) -> Row | None:
    both = table.with_columns(best=pl.col(SCORE) >= pl.lit(threshold).first())
    comparison = Metrics(both).compare(
        TRUTH,
        PREDICTION,
        "best",
        metrics=objective,
        cluster=counts.cluster,
        **counts.metric_parameters,
    )
    row = comparison.collect().row(0, named=True)
    if not (is_significant(row["p_value"], test_count) and row["difference"] >= MIN_GAIN):
        return None
    return {"metric": objective, "value": row["candidate"], "current_value": row["baseline"]}


def _describe_point(
    table: pl.DataFrame, point: pl.DataFrame, goal: str, target: float | None
) -> Row:
    return {
        "goal": goal,
        "target": target,
        "threshold": _round_threshold(table, point["threshold"]),
        **point.select(*RATES, *OUTCOMES).row(0, named=True),
    }


def _round_threshold(table: pl.DataFrame, threshold: pl.Series) -> float | int:
    """The number with the fewest digits that flags the same labelled rows as `threshold`."""
    if table[SCORE].dtype.is_integer():
        return int(threshold.item())
    # As text, a Float32 has only its own digits.
    exact = Decimal(threshold.cast(table[SCORE].dtype).cast(pl.String).item())
    scores_below = table.filter(pl.col(SCORE) < pl.lit(threshold).first())[HIGHEST_SCORE]
    lower_bounds = [Decimal(text) for text in scores_below.top_k(1).cast(pl.String)]
    for digit_count in range(2, 18):
        rounded = Context(digit_count, ROUND_FLOOR).plus(exact)
        if all(rounded > bound for bound in lower_bounds):
            return float(rounded)
    return float(exact)
