"""The aggregator for ranking metrics: the positives and the negatives of each class, sorted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import polars as pl

from polars_f1._polars import aggregate_by_keys, append_rows_to_each_slice
from polars_f1.aggregation.combinations import build_dictionary_casts
from polars_f1.aggregation.grouping_sets import expand_slices
from polars_f1.aggregation.label_bias import (
    build_bias_violation,
    detect_bias_in_scores,
)
from polars_f1.aggregation.memory_guard import APPROXIMATE_HINT, MemoryGuard
from polars_f1.aggregation.score_bins import can_sum_outcomes, sum_outcomes_by_bin
from polars_f1.aggregation.score_lists import (
    OUTCOME_MASKS,
    UNLABELLED_OUTCOME,
    add_list_totals,
    merge_score_lists,
    read_list,
    split_scores_by_outcome,
)
from polars_f1.aggregation.score_rows import (
    CLASS_INDEX,
    IS_UNSCORED,
    TRUE_CLASS_INDEX,
    ScoreReadOptions,
    get_max_score_count,
    is_labelled,
    is_positive,
    list_identity_columns,
    read_scored_rows,
    score,
)
from polars_f1.aggregation.slice_batches import BATCH_SCORE_COUNT, aggregate_slices_in_batches
from polars_f1.aggregation.validation import build_violation_assertion
from polars_f1.aggregation.weights import get_weight_columns
from polars_f1.metrics.ranking_metrics import SortedScores
from polars_f1.metrics.sufficient_statistics import ROWS, UNIT, WEIGHT, WEIGHT_SQ
from polars_f1.spec.binning import quantize_score
from polars_f1.spec.frame import Column, InputFrame
from polars_f1.spec.scores import ScoreSpec
from polars_f1.spec.slices import SliceSpec

# In a one-vs-one ranking, the factor that gives each true class a total weight of 1.
CLASS_SCALE = "class_scale"
# The keys of a slice before it is expanded to windows and totals, as a struct.
STEP = "step"
# Measured lower bounds on the peak memory of an exact ranking, for each score.
MIN_BYTES_PER_FLOAT32, MIN_BYTES_PER_FLOAT64 = 10, 18
MIN_BYTES_PER_WEIGHTED_ROW, MIN_BYTES_PER_GROUPED_ROW = 32, 40
rows, weight, weight_sq = pl.col(ROWS), pl.col(WEIGHT), pl.col(WEIGHT_SQ)


@dataclass(frozen=True)
class RankingOptions:
    needs_variance: bool
    # Whether the influences of one input row must be summed, as those of two models are.
    needs_row_index: bool
    needs_support: bool
    score_bits: int | None
    has_one_vs_one: bool
    ranks_unlabelled: bool = False


@dataclass(frozen=True, eq=False)
class SortedRanking:
    """One row for each of `keys`.

    For each outcome in `OUTCOME_MASKS`, the list `<outcome>` holds its ascending scores, and a list
    `<outcome>_<name>` holds each of `row_columns` in the same order. `<outcome>_weight_sum` is the
    total weight, and on request `<outcome>_size` is the effective and `<outcome>_rows` the plain
    number of rows. The other columns are the totals of `SliceTotal` that count rows.
    """

    frame: pl.LazyFrame
    keys: list[str]
    row_columns: list[str]
    is_batched: bool

    def aggregate_slices(self, frame: pl.LazyFrame, aggregates: Sequence[pl.Expr]) -> pl.LazyFrame:
        """`keys` and `aggregates`, for a `frame` that has the rows of this ranking."""
        aggregate = aggregate_slices_in_batches if self.is_batched else aggregate_by_keys
        return aggregate(frame, self.keys, aggregates)

    def read_sorted_scores(self) -> list[SortedScores]:
        """The positives and the negatives, as aggregates of one row of `frame`."""
        return [self.read_outcome(outcome) for outcome in OUTCOME_MASKS]

    def read_outcome(self, outcome: str) -> SortedScores:
        weights = read_list(f"{outcome}_{WEIGHT}") if WEIGHT in self.row_columns else None
        return SortedScores(read_list(outcome), weights)


class RankingAggregator:
    """Reads one model's scores. Each way of ranking them is sorted once, for all metrics."""

    def __init__(
        self, source: InputFrame, score_spec: ScoreSpec, slices: SliceSpec, options: RankingOptions
    ) -> None:
        self._source, self._score_spec, self._slices = source, score_spec, slices
        self._keys, self._options = slices.keys, options
        self._extra_columns: dict[str, Column | None] = (
            {TRUE_CLASS_INDEX: None} if options.has_one_vs_one else {}
        )
        indexes_rows = options.needs_variance and (
            options.needs_row_index or score_spec.has_class_scores
        )
        if options.needs_variance and source.cluster:
            self._extra_columns[UNIT] = source.cluster
        elif indexes_rows:
            self._extra_columns[UNIT] = Column(
                UNIT, pl.int_range(pl.len(), dtype=pl.UInt32), pl.UInt32()
            )
        # Integer scores repeat, so counting them first saves memory. Floats sort faster unmerged.
        bits = options.score_bits
        merges_rows = bits is not None or (score_spec.dtype.is_integer() and not indexes_rows)
        self._read_options = ScoreReadOptions(
            merges_rows,
            None if bits is None else partial(quantize_score, bits=bits),
            self._extra_columns,
            allows_dictionary_codes=not slices.needs_expansion,
        )
        score_count = get_max_score_count(source, score_spec)
        is_small = score_count is not None and score_count <= BATCH_SCORE_COUNT
        self._is_batched = bool(slices.keys) and bits is None and not is_small
        # Distinct scores do not merge, so slices are cheaper to build from lists of scores.
        self._sorts_score_lists = (self._is_batched or bool(slices.windows)) and not (
            merges_rows
            or self._extra_columns
            or source.is_weighted
            or source.count
            or slices.comparison
            or score_spec.has_class_scores
        )
        _, self._key_decoders = build_dictionary_casts(source, slices.columns)
        self._has_weights = bool(
            merges_rows or slices.needs_expansion or source.is_weighted or source.count
        )
        self._checks_label_bias = source.needs_label_bias_check(score_spec.label_spec.truth)
        self.sort_scores = cache(self._sort_scores)

    @cached_property
    def rows(self) -> pl.LazyFrame:
        """The table of `read_scored_rows` in each total and window, with Float64 weights."""
        source, score_spec, slices = self._source, self._score_spec, self._slices
        bits, weights = self._options.score_bits, get_weight_columns(source)
        if bits is not None and not self._extra_columns and can_sum_outcomes(source, score_spec):
            table = sum_outcomes_by_bin(source, score_spec, slices, bits)
        else:
            table = self._read_rows(collects_scores=False)
        identity_columns = list_identity_columns(score_spec, self._read_options)
        return expand_slices(table, slices, identity_columns, weights.distinct).with_columns(
            pl.col(weights.weight).cast(pl.Float64).alias(WEIGHT),
            pl.col(weights.weight_sq).cast(pl.Float64).alias(WEIGHT_SQ),
        )

    def _read_rows(self, collects_scores: bool) -> pl.LazyFrame:
        options = replace(self._read_options, collects_scores=collects_scores)
        if self._options.score_bits is None:
            guard = MemoryGuard(self._estimate_min_bytes_per_score(), APPROXIMATE_HINT)
            options = replace(options, memory_guard=guard)
        return read_scored_rows(self._source, self._score_spec, self._slices, options)

    def _estimate_min_bytes_per_score(self) -> int:
        is_grouped = bool(self._keys) or self._score_spec.has_class_scores
        if is_grouped and not self._sorts_score_lists:
            return MIN_BYTES_PER_GROUPED_ROW
        if self._has_weights or self._extra_columns:
            return MIN_BYTES_PER_WEIGHTED_ROW
        return (
            MIN_BYTES_PER_FLOAT64 if self._score_spec.dtype == pl.Float64 else MIN_BYTES_PER_FLOAT32
        )

    def _sort_scores(self, strategy: str, pooled_labels: Sequence[object] | None) -> SortedRanking:
        """`strategy` is "each" class against the rest, "ovo", or "micro" of any `pooled_labels`."""
        if self._sorts_score_lists:
            return self._build_ranking(self._sort_score_lists(), list(self._keys), [])
        table, score_spec = self.rows, self._score_spec
        is_by_class = score_spec.has_class_scores and strategy != "micro"
        keys = [*self._keys, CLASS_INDEX] if is_by_class else list(self._keys)
        if pooled_labels is not None:
            table = table.filter(
                score_spec.get_label_at(pl.col(CLASS_INDEX)).is_in(list(pooled_labels))
            )
        if is_by_class and not self._keys and score_spec.labels is not None:  # For empty input.
            classes = pl.LazyFrame(
                {CLASS_INDEX: range(len(score_spec.labels))}, {CLASS_INDEX: pl.UInt32}
            )
            table = append_rows_to_each_slice(table, [], classes)

        row_columns = {WEIGHT: weight, WEIGHT_SQ: weight_sq} if self._has_weights else {}
        if strategy in ("ovo", "ovo_weighted"):
            class_size = weight.sum().over(*keys, TRUE_CLASS_INDEX)
            pair_size = class_size + (weight * is_positive).sum().over(keys)
            pair_weight = pair_size if strategy == "ovo_weighted" else 1
            table = table.with_columns((pair_weight / class_size).alias(CLASS_SCALE))
            row_columns = {
                WEIGHT: weight * pl.col(CLASS_SCALE),
                WEIGHT_SQ: weight_sq,
                CLASS_SCALE: pl.col(CLASS_SCALE),
            }
        if self._options.needs_variance:
            row_columns |= {name: pl.col(name) for name in self._extra_columns}
        else:
            row_columns = {name: value for name, value in row_columns.items() if name == WEIGHT}

        frame = aggregate_by_keys(table, keys, self._list_aggregates(row_columns))
        return self._build_ranking(frame, keys, list(row_columns))

    def _build_ranking(
        self, frame: pl.LazyFrame, keys: list[str], row_columns: list[str]
    ) -> SortedRanking:
        if self._checks_label_bias:
            frame = frame.filter(
                build_violation_assertion([build_bias_violation(pl.col("is_biased"))])
            )
        return SortedRanking(
            frame.with_columns(self._key_decoders).cache(), keys, row_columns, self._is_batched
        )

    def _sort_score_lists(self) -> pl.LazyFrame:
        """The columns of `_list_aggregates` for unit weights. Only the scores are copied."""
        slices = self._slices
        lists = split_scores_by_outcome(self._read_rows(collects_scores=True), slices.base_keys)
        if slices.needs_expansion:
            steps = merge_score_lists(lists, slices.base_keys)
            steps = steps.with_columns(pl.struct(slices.base_keys).alias(STEP)).cache()
            members = steps.select(*slices.base_keys, STEP, pl.lit(1, pl.Int64).alias(ROWS))
            lists = expand_slices(members, slices, [STEP], [ROWS]).join(
                steps.drop(slices.base_keys), on=STEP, nulls_equal=True
            )
        frame = add_list_totals(merge_score_lists(lists, self._keys), self._checks_label_bias)
        return frame if self._options.ranks_unlabelled else frame.drop(UNLABELLED_OUTCOME)

    def _list_aggregates(self, row_columns: dict[str, pl.Expr]) -> list[pl.Expr]:
        aggregates = {
            "support": (weight * is_labelled).sum(),
            "unlabelled": (rows * ~is_labelled).sum(),
            "unpredicted": (rows * pl.col(IS_UNSCORED)).sum(),
        }
        if self._options.needs_support:
            aggregates["labelled"] = (rows * is_labelled).sum()
        if self._checks_label_bias:
            aggregates["is_biased"] = detect_bias_in_scores(score, is_positive.is_not_null(), rows)
        masks = dict(OUTCOME_MASKS)
        if self._options.ranks_unlabelled:
            masks[UNLABELLED_OUTCOME] = is_positive.is_null() & (rows > 0)
        for outcome, mask in masks.items():
            scores = score.filter(mask)
            aggregates[outcome] = scores.sort().implode()
            for name, values in row_columns.items():
                aggregates[f"{outcome}_{name}"] = (
                    values.filter(mask).sort_by(scores, maintain_order=True).implode()
                )
            aggregates[f"{outcome}_weight_sum"] = (weight * mask).sum()
            if self._options.needs_variance:
                aggregates[f"{outcome}_size"] = (
                    (weight * mask).sum() ** 2 / (weight_sq * mask).sum()
                ).fill_nan(0)
            if self._options.needs_support:
                aggregates[f"{outcome}_rows"] = (rows * mask).sum()
        return [value.alias(name) for name, value in aggregates.items()]
