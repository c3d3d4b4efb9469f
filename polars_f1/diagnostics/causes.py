"""Why the lead metric changed: missing predictions, the traffic mix, or the predictions."""

from collections.abc import Sequence

import polars as pl

from polars_f1.diagnostics.changes import IS_AFTER, Change, select_periods
from polars_f1.diagnostics.findings import Row
from polars_f1.diagnostics.keys import Condition, SegmentKey, build_segment_mask
from polars_f1.diagnostics.log_counts import BASELINE, PREDICTION, TRUTH, LogCounts
from polars_f1.diagnostics.significance import is_significant
from polars_f1.namespace import Metrics
from polars_f1.spec.frame import STORED_COUNT

# With fewer rows a stratum, many strata occur in only one period, and cannot be compared.
MIN_ROWS_PER_STRATUM, MAX_STRATA, MAX_KEYS = 10, 20_000, 5
MAX_BREAKDOWN_ROWS, SEGMENT_COUNT = 12, 5
# A cause is named if it is significant and has this proportion of the change.
MIN_CAUSE_PROPORTION = 0.25
# Missing predictions are the cause if they are this proportion of the change in errors.
MIN_MISSING_PROPORTION = 0.75
# A change is concentrated in a segment whose part of it is this multiple of its part of the rows.
MIN_CONCENTRATION = 1.6
TRUE_CLASS = SegmentKey("", TRUTH)
VALUE_COLUMNS = ["reference_share", "share", "reference_value", "value"]
PERIOD_VALUES = {"reference_value": False, "value": True}
is_after, truth, prediction = pl.col(IS_AFTER), pl.col(TRUTH), pl.col(PREDICTION)


def find_cause(counts: LogCounts, change: Change) -> Row:
    """`kind` is "missing_predictions", "unmatched" or one of those of `_classify_cause`.

    The values in `segments` and `breakdown` are those of their `metric`: the lead metric, or for a
    true class the accuracy on its rows.
    """
    table = select_periods(counts.table, change.before_steps, change.after_steps)
    table = table.drop_nulls(TRUTH)
    if cause := _find_missing_predictions(counts, table):
        return cause
    keys = _select_keys(counts, table)
    if counts.lead.name == "accuracy":  # Which wrong class was predicted does not matter then.
        table = table.with_columns(pl.when(truth == prediction).then(prediction).alias(PREDICTION))
    if counts.baseline is not None:  # It is not read here, and would multiply the cells.
        table = table.with_columns(pl.lit(False).alias(BASELINE))
    table = counts.sum_by(IS_AFTER, *_list_columns(keys), table=table)
    explanation = _explain_change(counts, table, keys)
    effects = {row["kind"]: row for row in explanation if row["sliced_by"] is None}
    total, performance = effects["total"]["effect"], effects["performance"]
    performance_part = (performance["effect"] or 0) / total if total else 0
    kind = _classify_cause(performance_part, is_significant(performance["p_adjusted"]))
    # A new value of a key may be new traffic or a new model version, which the counts cannot tell.
    if total and (effects["unmatched"]["effect"] or 0) / total > 0.5:
        kind = "unmatched"
    segments = [
        _describe_segment(counts, keys, row)
        for row in _select_segments(explanation, kind, total, performance["effect"])
    ]
    breakdowns = {key: _summarize_segments(counts, table, key) for key in (*keys, TRUE_CLASS)}
    if kind != "performance" and not any(each["effect"] == "mix" for each in segments):
        # A segment that only one period has is unmatched, so explain_change does not list it.
        rows = [row for breakdown in breakdowns.values() for row in breakdown]
        segments.insert(0, {**max(rows, key=_get_share_difference), "effect": "mix"})
    shown_key = next(iter(breakdowns))
    if segments:
        conditions = segments[0]["segment"]
        shown_key = conditions[0].key if conditions else TRUE_CLASS
    return {
        "kind": kind,
        "performance_proportion": performance_part,
        "keys": [key.name for key in keys],
        "segments": _add_lead_values(counts, table, segments),
        "breakdown": _add_lead_values(counts, table, breakdowns[shown_key]),
    }


def _list_columns(keys: Sequence[SegmentKey]) -> list[str]:
    return list(dict.fromkeys(name for key in keys for name in (key.column, key.search_column)))


def _add_lead_values(counts: LogCounts, table: pl.DataFrame, rows: list[Row]) -> list[Row]:
    """Replace the accuracies of the segments in `rows` that are not limited to one true class."""
    lead = counts.lead
    rows = [{**row, "metric": "accuracy"} for row in rows]
    targets = [(row, name) for row in rows if row["label"] is None for name in PERIOD_VALUES]
    if lead.name == "accuracy" or not targets:
        return rows
    parts = [
        table.filter(
            build_segment_mask(row["segment"]), is_after == PERIOD_VALUES[name]
        ).with_columns(part=index)
        for index, (row, name) in enumerate(targets)
    ]
    summary = counts.summarize(pl.concat(parts), [lead], by="part")
    values = dict(summary.select("part", pl.col(lead.name).fill_nan(None)).rows())
    for index, (row, name) in enumerate(targets):
        row |= {name: values.get(index), "metric": lead.public_name}
    return rows


def _find_missing_predictions(counts: LogCounts, table: pl.DataFrame) -> Row | None:
    def compute_rate(mask: pl.Expr) -> pl.Expr:
        return (counts.weight * mask).sum() / counts.weight.sum()

    rates = table.group_by(IS_AFTER).agg(
        missing=compute_rate(prediction.is_null()),
        errors=compute_rate(truth.ne_missing(prediction)),
    )
    before, after = rates.sort(IS_AFTER).rows(named=True)
    error_difference = after["errors"] - before["errors"]
    if (
        not error_difference
        or (after["missing"] - before["missing"]) / error_difference < MIN_MISSING_PROPORTION
    ):
        return None
    return {"kind": "missing_predictions", "before": before["missing"], "after": after["missing"]}


def _select_keys(counts: LogCounts, table: pl.DataFrame) -> list[SegmentKey]:
    """The keys that differ most between the periods, as long as the strata stay large enough."""
    cells = table.with_columns(
        is_correct=truth.eq_missing(prediction), after=pl.col(STORED_COUNT) * is_after
    )
    results = pl.collect_all([_measure_key_shift(cells.lazy(), key) for key in counts.keys])
    shifts = {key: result.row(0) for key, result in zip(counts.keys, results, strict=True)}
    period_sizes = table.group_by(IS_AFTER).agg(pl.sum(STORED_COUNT))[STORED_COUNT]
    max_strata = min(min(period_sizes) / MIN_ROWS_PER_STRATUM, MAX_STRATA)
    selected: list[SegmentKey] = []
    stratum_count = table[TRUTH].n_unique()
    for key in sorted(counts.keys, key=lambda key: shifts[key], reverse=True):
        _, value_count = shifts[key]
        if len(selected) < MAX_KEYS and stratum_count * value_count <= max_strata:
            selected.append(key)
            stratum_count *= value_count
    return selected


def _measure_key_shift(table: pl.LazyFrame, key: SegmentKey) -> pl.LazyFrame:
    """The standardised chi-squared statistic of `key` against the period, and its value count."""
    cells = table.group_by(key.column, "is_correct").agg(pl.sum(STORED_COUNT, "after"))
    size, after = pl.col(STORED_COUNT).cast(pl.Float64), pl.col("after")
    rate = after.sum().over("is_correct") / size.sum().over("is_correct")
    terms = ((after - size * rate) ** 2 / (size * rate * (1 - rate))).fill_nan(0)
    shift = ((terms - 1).sum() / pl.len().sqrt()).round_sig_figs(9)
    return cells.select(shift, pl.col(key.column).n_unique())


def _explain_change(
    counts: LogCounts, table: pl.DataFrame, keys: Sequence[SegmentKey]
) -> list[Row]:
    explanation = Metrics(table).explain_change(
        TRUTH,
        PREDICTION,
        between=IS_AFTER,
        reference=False,
        among=[key.search_key for key in keys],
        metric=counts.lead.name,
        top=SEGMENT_COUNT,
        **counts.build_options(counts.lead.labels),
    )
    return explanation.collect().rows(named=True)


def _classify_cause(performance_part: float, is_performance_significant: bool) -> str:
    if performance_part > 1 - MIN_CAUSE_PROPORTION:
        return "performance"
    if performance_part < 0 and is_performance_significant:
        return "mix_despite_performance"
    if performance_part >= MIN_CAUSE_PROPORTION and is_performance_significant:
        return "both"
    return "mix"


def _select_segments(
    explanation: list[Row], kind: str, total: float | None, performance: float | None
) -> list[Row]:
    """The segment that best explains the change of mix, and any that concentrate the rest."""
    candidates = [
        row
        for row in explanation
        if row["sliced_by"]
        and is_significant(row["p_adjusted"])
        and row["effect"] * (total or 0) > 0
    ]
    selected = []
    if kind not in ("performance", "unmatched"):
        mix_rows = [row for row in candidates if row["kind"] == "segment_mix"]
        growing_rows = [row for row in mix_rows if row["share"] > row["reference_share"]]
        selected += (growing_rows or mix_rows)[:1]
    if kind in ("performance", "both"):
        selected += [
            row
            for row in candidates
            if row["kind"] == "segment_performance"
            and row["effect"] / performance >= MIN_CAUSE_PROPORTION
            and row["effect"] / performance >= MIN_CONCENTRATION * row["share"]
        ][:2]
    return selected


def _describe_segment(counts: LogCounts, keys: Sequence[SegmentKey], row: Row) -> Row:
    columns = row["sliced_by"].split(",")
    return {
        "segment": [
            Condition(key, row[key.search_column]) for key in keys if key.search_column in columns
        ],
        "label": counts.get_class_value(row["label"]),
        "effect": row["kind"].removeprefix("segment_"),
        **{name: row[name] for name in VALUE_COLUMNS},
    }


def _summarize_segments(counts: LogCounts, table: pl.DataFrame, key: SegmentKey) -> list[Row]:
    """The share and the accuracy in each period, for the largest segments of `key`."""
    aggregates: dict[str, pl.Expr] = {}
    for prefix, mask in (("reference_", ~is_after), ("", is_after)):
        weight = counts.weight * mask
        accuracy = (weight * truth.eq_missing(prediction)).sum() / weight.sum()
        aggregates |= {f"{prefix}share": weight.sum(), f"{prefix}value": accuracy.fill_nan(None)}
    shares = pl.col("reference_share", "share")
    segments = (
        table.group_by(key.column)
        .agg(**aggregates)
        .with_columns(shares / shares.sum())
        .sort(-pl.max_horizontal(shares), key.column)
    )
    return [
        {
            "segment": [] if key is TRUE_CLASS else [Condition(key, row[key.column])],
            "label": counts.get_class_value(row[TRUTH]) if key is TRUE_CLASS else None,
            **{name: row[name] for name in VALUE_COLUMNS},
        }
        for row in segments.head(MAX_BREAKDOWN_ROWS).rows(named=True)
    ]


def _get_share_difference(row: Row) -> tuple[bool, float]:
    """Ranks a segment that only one period has first, if it is sizeable."""
    difference = abs(row["share"] - row["reference_share"])
    return difference >= 0.01 and not min(row["share"], row["reference_share"]), difference
