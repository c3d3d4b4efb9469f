"""One row for each class of each input row, with its score: the input of curves and rankings.

Beside the keys and the weight columns, the columns are `SCORE`, `IS_POSITIVE`, `IS_LABELLED` and
`IS_UNSCORED`. With a score for each class, `CLASS_INDEX` is the index of the class among them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from polars_f1._polars import assert_no_rows
from polars_f1.aggregation.combinations import build_dictionary_casts, read_rows
from polars_f1.aggregation.label_sets.list_validation import ListValidation, build_list_validation
from polars_f1.aggregation.label_sets.sets import (
    ColumnReader,
    create_column_reader,
    read_label_sets,
)
from polars_f1.aggregation.memory_guard import MemoryGuard, assert_rows_fit_in_memory
from polars_f1.aggregation.validation import (
    VIOLATION_INDEX,
    Violation,
    assert_no_violations,
    cast_label,
    collapse_fractions,
    find_first_violation,
    list_label_violations,
    validate_positive_class,
)
from polars_f1.aggregation.weights import get_weight_columns, validate_weights
from polars_f1.metrics.sufficient_statistics import ROWS
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.scores import ScoreSpec
from polars_f1.spec.slices import SliceSpec
from polars_f1.spec.to_label import describe_length_mismatch

CLASS_INDEX, TRUE_CLASS_INDEX = "class_index", "true_class_index"
SCORE, RAW_SCORE, SCORES = "score", "raw_score", "scores"
IS_POSITIVE, IS_LABELLED, IS_UNSCORED = "is_positive", "is_labelled", "is_unscored"
# With one score: the true label. With class scores: a true label that has no score.
TRUTH, UNMAPPED = "truth", "unmapped"
is_positive, is_labelled, score = map(pl.col, (IS_POSITIVE, IS_LABELLED, SCORE))


@dataclass(frozen=True, eq=False)
class ScoreReadOptions:
    """
    Attributes
    ----------
    merges_rows
        Whether equal rows become one, so that memory follows the distinct scores.
    assign_bin
        Maps each score to the value that it is counted under.
    extra_columns
        More input columns to keep. `TRUE_CLASS_INDEX` may be among them, with the value None.
    extra_sums
        More aggregates to compute when merging. They read the unbinned score as `RAW_SCORE`.
    allows_dictionary_codes
        Whether text keys may be returned as a Categorical.
    collects_scores
        Whether the rows of a batch that differ only in their score become one, whose `SCORE` is a
        list. It has no `IS_LABELLED` or `IS_UNSCORED`. For one score column with unit weights.
    memory_guard
        For a query that holds every row in memory. It counts the rows that remain after merging.
    """

    merges_rows: bool
    assign_bin: Callable[[pl.Expr], pl.Expr] | None = None
    extra_columns: Mapping[str, Column | None] = field(default_factory=dict)
    extra_sums: Mapping[str, pl.Expr] = field(default_factory=dict)
    needs_probabilities: bool = False
    allows_dictionary_codes: bool = False
    collects_scores: bool = False
    memory_guard: MemoryGuard | None = None


@dataclass(frozen=True, eq=False)
class _TruthColumns:
    columns: dict[str, pl.Expr]
    violations: Sequence[Violation]
    # The columns that show whether the true classes fit the scores.
    validation_keys: Sequence[str]
    list_validation: ListValidation = field(default_factory=lambda: ListValidation({}, []))


def list_identity_columns(score_spec: ScoreSpec, options: ScoreReadOptions) -> list[str]:
    """The columns that distinguish the rows of a slice."""
    columns = [SCORE, IS_POSITIVE, IS_LABELLED, IS_UNSCORED, *options.extra_columns]
    return [CLASS_INDEX, *columns] if score_spec.has_class_scores else columns


def read_scored_rows(
    source: InputFrame, score_spec: ScoreSpec, slices: SliceSpec, options: ScoreReadOptions
) -> pl.LazyFrame:
    columns, read_column = create_column_reader()
    truth = _read_truth(score_spec, read_column)
    columns[SCORES] = score_spec.scores
    columns |= {name: column for name, column in options.extra_columns.items() if column}
    encoders, decoders = build_dictionary_casts(source, slices.columns)
    table = read_rows(source, {**slices.columns, **columns})
    if options.merges_rows or options.allows_dictionary_codes:
        table = table.with_columns(encoders)
    violations = [
        *truth.violations,
        *list_score_violations(score_spec, pl.col(SCORES), options.needs_probabilities),
    ]
    checks = dict(truth.list_validation.flags)
    if violations:
        checks[VIOLATION_INDEX] = find_first_violation(violations)
    table = _explode_classes(table.with_columns(**truth.columns, **checks), score_spec)
    if options.assign_bin:
        table = table.with_columns(options.assign_bin(score).alias(SCORE), score.alias(RAW_SCORE))
    if options.merges_rows:
        # With one score these two follow from the other keys, and hashing them would cost time.
        derived = {IS_LABELLED: is_positive.is_not_null(), IS_UNSCORED: score.is_null()}
        derived = {} if score_spec.has_class_scores else derived
        keys = [
            *slices.base_keys,
            *list_identity_columns(score_spec, options),
            *checks,
            *truth.validation_keys,
        ]
        groups = table.group_by(key for key in dict.fromkeys(keys) if key not in derived)
        table = groups.agg(pl.col(get_weight_columns(source).distinct).sum(), **options.extra_sums)
        table = table.with_columns(*decoders, **derived)
    if options.memory_guard:
        max_row_count = get_max_score_count(source, score_spec)
        table = assert_rows_fit_in_memory(table, options.memory_guard, max_row_count)
    if options.collects_scores:
        table = _collect_scores(
            table, [*slices.base_keys, IS_POSITIVE, *checks, *truth.validation_keys]
        )
    table = assert_no_violations(validate_weights(source, table, []), violations)
    table = truth.list_validation.apply_assertions(table)
    return validate_true_classes(table, score_spec) if truth.validation_keys else table


def get_max_score_count(source: InputFrame, score_spec: ScoreSpec) -> int | None:
    """The rows of `read_scored_rows` before merging, if that is known without a scan."""
    if source.loaded is None or score_spec.labels is None:
        return None
    return source.loaded.height * len(score_spec.labels)


def _collect_scores(table: pl.LazyFrame, keys: list[str]) -> pl.LazyFrame:
    """Group each batch on its own. One group-by would buffer every row with its keys and hash."""

    def group_scores(rows: pl.LazyFrame) -> pl.LazyFrame:
        groups = rows.group_by(keys).agg(SCORE)
        return groups.with_columns(score.list.len().cast(pl.Int64).alias(ROWS))

    table = table.select(*keys, SCORE)
    return table.map_batches(
        lambda batch: group_scores(batch.lazy()).collect(engine="in-memory"),
        schema=group_scores(table).collect_schema(),
        predicate_pushdown=True,
        streamable=True,
    )


def list_score_violations(
    score_spec: ScoreSpec, scores: pl.Expr, needs_probabilities: bool, needs_unit_sum: bool = False
) -> list[Violation]:
    name, violations = score_spec.scores.name, []
    if score_spec.has_class_scores and not score_spec.is_ranked:
        class_count = None if score_spec.labels is None else len(score_spec.labels)
        has_wrong_length = scores.list.len() != score_spec.count_classes(scores)
        violations.append(Violation(has_wrong_length, describe_length_mismatch(name, class_count)))
    if needs_probabilities:
        violations.append(build_probability_violation(scores, name, score_spec.has_class_scores))
    if needs_probabilities and needs_unit_sum and score_spec.has_class_scores:
        # Scores that were saved with two decimals, or as Float16, still pass.
        tolerance = (0.005 * scores.list.len()).clip(upper_bound=0.05) + 0.002
        addends = scores.cast(pl.List(pl.Float32)) if score_spec.dtype == pl.Float16 else scores
        has_wrong_sum = (addends.list.sum().fill_nan(None) - 1).abs() > tolerance
        message = (
            f"the scores in {name!r} do not add up to 1 in every row. To normalise a list, use "
            "scores.list.eval(pl.element() / pl.element().sum())."
        )
        violations.append(Violation(has_wrong_sum & ~has_missing_score(scores), message))
    return violations


def build_probability_violation(
    scores: pl.Expr, name: str, has_class_scores: bool = False
) -> Violation:
    lowest, highest, conversion = scores, scores, f"1 / (1 + (-pl.col({name!r})).exp())"
    if has_class_scores:
        lowest, highest = scores.list.min(), scores.list.max()
        conversion = "scores.list.eval(pl.element().exp() / pl.element().exp().sum())"
    return Violation(
        (lowest < 0) | (highest.cast(pl.Float64).fill_nan(None) > 1),
        f"{name!r} holds scores outside 0 to 1, and this needs probabilities. If they are logits, "
        f"use {conversion}.",
    )


def has_missing_score(scores: pl.Expr) -> pl.Expr:
    is_missing = pl.element().is_nan().fill_null(True)
    return scores.list.eval(is_missing).list.any().fill_null(True)


def validate_true_classes(table: pl.LazyFrame, score_spec: ScoreSpec) -> pl.LazyFrame:
    """Assert that `TRUTH` supports the positive class, or that `UNMAPPED` is always null."""
    name = score_spec.label_spec.truth.name
    if not score_spec.has_class_scores:
        return validate_positive_class(
            table, TRUTH, score_spec.resolve_positive_class(), repr(name)
        )
    unmapped = pl.col(UNMAPPED).filter(pl.col(ROWS) > 0).drop_nulls()
    message = pl.concat_str(
        pl.lit(f"column {name!r} holds the class '"),
        unmapped.first().cast(pl.String),
        pl.lit("', which y_score does not map. Add its score, or filter its rows out."),
    )
    return assert_no_rows(table, unmapped.len() > 0, message)


def _read_truth(score_spec: ScoreSpec, read_column: ColumnReader) -> _TruthColumns:
    label_spec = score_spec.label_spec
    if label_spec.is_multilabel or not isinstance(label_spec.truth, Column):
        return _read_label_set_truth(score_spec, read_column)
    value = read_column(collapse_fractions(label_spec.truth))
    label = cast_label(value, label_spec.truth.dtype, label_spec.dtype)
    columns = {IS_LABELLED: label.is_not_null()}
    violations = list_label_violations(value, label_spec.truth, label_spec.dtype)
    if score_spec.has_class_scores:
        index = score_spec.get_class_index(label, pl.col(SCORES))
        columns |= {TRUE_CLASS_INDEX: index, UNMAPPED: pl.when(index.is_null()).then(label)}
        return _TruthColumns(columns, violations, [UNMAPPED])
    columns |= {IS_POSITIVE: label == pl.lit(score_spec.labels).first(), TRUTH: label}
    return _TruthColumns(columns, violations, [] if label_spec.dtype == pl.Boolean else [TRUTH])


def _read_label_set_truth(score_spec: ScoreSpec, read_column: ColumnReader) -> _TruthColumns:
    label_spec, labels = score_spec.label_spec, score_spec.require_labels("Multilabel data")
    sets = read_label_sets(label_spec.truth, label_spec.dtype, read_column, is_truth=True)
    memberships = [sets.contains_label(label) for label in labels]
    other_label = pl.lit(None, label_spec.dtype)
    if not sets.indicators:
        others = sets.members.list.filter(~pl.element().is_in(labels.implode()))
        other_label = pl.when(sets.is_known).then(others.list.first())
    columns = {IS_LABELLED: pl.any_horizontal(each.is_not_null() for each in memberships)}
    if score_spec.has_class_scores:
        columns |= {IS_POSITIVE: pl.concat_list(memberships), UNMAPPED: other_label}
    else:
        positive_label = pl.when(memberships[0]).then(pl.lit(labels).first())
        columns |= {IS_POSITIVE: memberships[0], TRUTH: pl.coalesce(positive_label, other_label)}
    validation_key = UNMAPPED if score_spec.has_class_scores else TRUTH
    return _TruthColumns(columns, sets.violations, [validation_key], build_list_validation([sets]))


def _explode_classes(table: pl.LazyFrame, score_spec: ScoreSpec) -> pl.LazyFrame:
    """Repeat each row for each class before it is counted, since few whole rows are equal."""
    scores = pl.col(SCORES)
    without_nan = score.fill_nan(None) if score_spec.dtype.is_float() else score
    if not score_spec.has_class_scores:
        table = table.rename({SCORES: SCORE}).with_columns(without_nan)
        return table.with_columns(score.is_null().alias(IS_UNSCORED))
    indexes = pl.int_ranges(
        0 * pl.col(ROWS).is_null(), score_spec.count_classes(scores), dtype=pl.UInt32
    )
    table = table.with_columns(
        indexes.alias(CLASS_INDEX), has_missing_score(scores).alias(IS_UNSCORED)
    )
    # A row whose list is missing or has the wrong length still gets an item for every class.
    padded = scores.fill_null(pl.lit([], score_spec.scores.dtype)).list.gather(
        CLASS_INDEX, null_on_oob=True
    )
    table = table.with_columns(padded.alias(SCORE)).drop(SCORES)
    if score_spec.label_spec.is_multilabel:
        return table.explode(CLASS_INDEX, SCORE, IS_POSITIVE).with_columns(without_nan)
    is_true_class = (pl.col(TRUE_CLASS_INDEX) == pl.col(CLASS_INDEX)).alias(IS_POSITIVE)
    return table.explode(CLASS_INDEX, SCORE).with_columns(without_nan, is_true_class)
