"""The estimator for ranking metrics: the value of each class, and their averages."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from polars_f1._polars import aggregate_by_keys, apply_over_keys, join_on_keys
from polars_f1.aggregation.rankings import (
    CLASS_SCALE,
    RankingAggregator,
    RankingOptions,
    SortedRanking,
)
from polars_f1.aggregation.score_bins import has_single_label_and_score, look_up_bins
from polars_f1.aggregation.score_lists import OUTCOME_MASKS
from polars_f1.aggregation.score_rows import CLASS_INDEX, IS_POSITIVE, SCORE, TRUE_CLASS_INDEX
from polars_f1.aggregation.validation import assert_no_violation, build_positive_class_violation
from polars_f1.errors import InputError
from polars_f1.estimators.base import CLASS_SUPPORT, IS_REPORTED, SliceTotal
from polars_f1.estimators.class_pairs import RANKING_EFFECT, compute_weighted_pair_influences
from polars_f1.estimators.influences import (
    INFLUENCE,
    PROPORTION,
    build_difference_estimate,
    build_mean_estimate,
    compute_influence_variance,
)
from polars_f1.estimators.ranking_terms import (
    RankingTermBuilder,
    RankingTerms,
    has_resolution,
    needs_unlabelled_rows,
    read_outcome_minimum,
)
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.inference.estimate import (
    ARM_NAMES,
    Estimate,
    EstimateTable,
    concat_estimates,
    stack_estimates,
)
from polars_f1.inference.intervals import compute_effective_sample_size
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.ranking_metrics import ONE_VS_ONE_AVERAGES
from polars_f1.metrics.sufficient_statistics import ARM, LABEL, UNIT, WEIGHT, WEIGHT_SQ, ClassFlag

value, size, class_weight = pl.col("value"), pl.col("size"), pl.col("class_weight")
positive_weight, step = pl.col("positive_weight_sum"), pl.col("step")


class _ClassValues(NamedTuple):
    """One model's value for each class, with its `class_weight` in the average."""

    frame: pl.LazyFrame
    ranking: SortedRanking
    terms: RankingTerms
    average: str


def _apply_resolution(estimate: Estimate, metric: Metric) -> Estimate:
    """Derive the pseudocount from `Resolution.step`, and add `Resolution.bias`."""
    value_range = metric.value_range
    unit_step = step * value_range.get_unit_derivative(value_range.to_unit(value))
    return estimate._replace(
        effective_sample_size=compute_effective_sample_size(
            value, estimate.variance, 1 / unit_step, value_range
        ),
        bias=pl.col("bias"),
    )


class RankingEstimator:
    """Implements `Estimator`."""

    def __init__(
        self,
        spec: EvaluationSpec,
        metrics: Mapping[int, Metric],
        z: float | None,
        needs_support: bool,
    ) -> None:
        self._spec, self._metrics, self._needs_variance = spec, metrics, z is not None
        self._keys = spec.aggregation_slices.keys
        self._has_class_scores = spec.score_specs[0].has_class_scores
        self._labels = spec.label_spec.labels if self._has_class_scores else None
        one_vs_one_names = [
            metric.name for metric in metrics.values() if metric.average in ONE_VS_ONE_AVERAGES
        ]
        if one_vs_one_names and (spec.label_spec.is_multilabel or not self._has_class_scores):
            raise InputError(
                f"{one_vs_one_names[0]!r} needs one label a row, and a score for each class."
            )
        ranks_unlabelled = any(map(needs_unlabelled_rows, metrics.values()))
        self._term_builder = RankingTermBuilder(self._needs_variance, bool(spec.approximate))
        # A second scan can look up each row's influences by bin, in place of a row index.
        self._pairs_by_bin = (
            spec.is_paired
            and spec.score_bits is not None
            and not ranks_unlabelled
            and spec.source.cluster is None
            and not spec.slices.needs_expansion
            and has_single_label_and_score(spec.score_specs[0])
        )
        needs_row_index = spec.is_paired and not self._pairs_by_bin
        self._options = RankingOptions(
            z is not None,
            needs_row_index,
            needs_support,
            spec.score_bits,
            bool(one_vs_one_names),
            ranks_unlabelled,
        )
        self._aggregators = [
            RankingAggregator(spec.source, score_spec, spec.aggregation_slices, self._options)
            for score_spec in spec.score_specs
        ]
        self._class_values: dict[tuple[int, str], _ClassValues] = {}

    def tabulate_classes(self) -> pl.LazyFrame:
        arms = []
        for arm, aggregator in enumerate(self._aggregators):
            frame = aggregator.sort_scores("each", None).frame.drop(pl.selectors.list())
            frame = frame.with_columns(self._get_label(arm, self._has_class_scores))
            arms.append(frame.with_columns(**{ARM: arm}) if self._spec.is_paired else frame)
        label = pl.col(LABEL)
        is_listed = pl.lit(True) if self._labels is None else label.is_in(self._labels.implode())
        order = label if self._labels is None else self._spec.label_spec.rank_label(label)
        table = pl.concat(arms).with_columns(
            is_listed.alias(IS_REPORTED), positive_weight.alias(CLASS_SUPPORT)
        )
        return table.sort(*self._spec.arm_keys, order, nulls_last=True)

    def tabulate_slices(
        self,
        totals: Sequence[SliceTotal],
        classes: pl.LazyFrame | None = None,
        lists: Sequence[str] = (),
    ) -> pl.LazyFrame:
        classes = self.tabulate_classes() if classes is None else classes
        is_listed = pl.col(IS_REPORTED)
        if "excluded_classes" in totals:
            is_excluded = self._has_flag(ClassFlag.LISTED) & ~self._has_flag(ClassFlag.AVERAGED)
            classes = classes.with_columns(is_excluded=is_excluded)
        aggregates = {
            "averaged_support": (positive_weight * is_listed).sum(),
            "excluded": (positive_weight * ~is_listed).sum(),
            "excluded_classes": pl.sum("is_excluded"),
        }
        columns = [aggregates.get(name, pl.max(name).fill_null(0)).alias(name) for name in totals]
        columns += [pl.col(name).implode() for name in lists]
        return aggregate_by_keys(classes, self._spec.arm_keys, columns, in_order=True)

    def estimate(self, per_class: bool, class_flag: ClassFlag | None) -> EstimateTable:
        groups, tables = self._get_groups(per_class), []
        for index, metric in self._select_metrics(per_class).items():
            for arm in range(len(self._aggregators)):
                table = self._average_classes(arm, metric)
                estimate = Estimate(value.fill_nan(None))
                if self._needs_variance and not self._spec.is_paired:
                    variances, variance = compute_influence_variance(
                        self._list_influences(arm, metric),
                        groups,
                        self._spec.source.cluster is not None,
                    )
                    table = join_on_keys(table, variances, groups)
                    estimate = build_mean_estimate(value, variance, size, metric.value_range)
                    if has_resolution(metric):
                        estimate = _apply_resolution(estimate, metric)
                if self._spec.approximate:
                    estimate = estimate._replace(error=pl.col("error"))
                if class_flag and metric.is_about_one_class:
                    estimate = estimate._replace(
                        support=pl.col("support"),
                        true_support=positive_weight,
                        sample_size=pl.col("sample_size"),
                    )
                if class_flag and per_class:
                    table = table.filter(self._has_flag(class_flag))
                arm_column = [pl.lit(arm, pl.Int32).alias(ARM)] if self._spec.is_paired else []
                stacked = stack_estimates(table, groups, {index: estimate})
                tables.append(stacked._replace(frame=stacked.frame.with_columns(arm_column)))
        return concat_estimates(tables)

    def estimate_differences(self, per_class: bool) -> EstimateTable:
        groups, tables = self._get_groups(per_class), []
        for index, metric in self._select_metrics(per_class).items():
            influences = self._list_net_influences(metric)
            variances, variance = compute_influence_variance(
                influences, groups, self._spec.source.cluster is not None
            )
            arms = pl.concat(self._average_classes(arm, metric) for arm in (0, 1))
            totals, estimate = [size.min()], build_difference_estimate(variance, size)
            if has_resolution(metric):
                totals.append(step.max())
                estimate = estimate._replace(step_squared=0.25 * step**2)
            if self._spec.approximate:
                totals.append(pl.sum("error"))
                estimate = estimate._replace(error=pl.col("error"))
            table = join_on_keys(aggregate_by_keys(arms, groups, totals), variances, groups)
            tables.append(stack_estimates(table, groups, {index: estimate}))
        return concat_estimates(tables)

    def _list_net_influences(self, metric: Metric) -> pl.LazyFrame:
        """The influences on the candidate's value minus the baseline's."""
        spec, arms = self._spec, [self._list_influences(arm, metric) for arm in (0, 1)]
        if not self._pairs_by_bin:
            return pl.concat(
                table.with_columns(pl.col(INFLUENCE) * sign, pl.col(PROPORTION) / 2)
                for table, sign in zip(arms, (-1, 1), strict=True)
            )
        assert spec.score_bits is not None
        tables = [
            table.group_by(*self._keys, IS_POSITIVE, SCORE).agg(pl.first(INFLUENCE).alias(name))
            for table, name in zip(arms, ARM_NAMES, strict=True)
        ]
        rows = look_up_bins(spec.source, spec.score_specs, spec.slices, spec.score_bits, tables)
        baseline, candidate = map(pl.col, ARM_NAMES)
        assert spec.single_score_label is not None
        label = pl.lit(spec.single_score_label.item(), spec.label_dtype)
        return rows.with_columns((candidate - baseline).alias(INFLUENCE), label.alias(LABEL))

    def _select_metrics(self, per_class: bool) -> dict[int, Metric]:
        return {
            index: each for index, each in self._metrics.items() if each.is_per_class == per_class
        }

    def _get_groups(self, per_class: bool) -> list[str]:
        return [*self._keys, LABEL] if per_class else list(self._keys)

    def _get_label(self, arm: int, is_by_class: bool) -> pl.Expr:
        spec = self._spec
        if spec.single_score_label is not None:
            return pl.lit(spec.single_score_label).first().alias(LABEL)
        index = pl.col(CLASS_INDEX) if is_by_class else pl.lit(0)
        return spec.score_specs[arm].get_label_at(index).cast(spec.label_dtype).alias(LABEL)

    def _has_flag(self, flag: ClassFlag) -> pl.Expr:
        """A class is listed if it is true in any arm, and averaged if it is true in every arm."""
        if self._labels is not None:
            return pl.col(LABEL).is_in(self._labels.implode())
        is_true = (positive_weight > 0) | (not self._has_class_scores)
        if not self._spec.has_groups:
            return is_true
        arm_count = is_true.sum().over(*self._spec.slices.keys, LABEL)
        return arm_count == 2 if flag == ClassFlag.AVERAGED else arm_count > 0

    def _compute_class_values(self, arm: int, metric: Metric) -> _ClassValues:
        if (arm, metric.name) in self._class_values:
            return self._class_values[arm, metric.name]
        average = metric.average or ""
        if not self._has_class_scores and average != "each":
            average = "positive"  # As in scikit-learn, every average is that of the one class.
        strategy = average if average in ("micro", *ONE_VS_ONE_AVERAGES) else "each"
        pooled_labels = (
            tuple(self._labels) if strategy == "micro" and self._labels is not None else None
        )
        ranking = self._aggregators[arm].sort_scores(strategy, pooled_labels)
        terms = self._term_builder.build_terms(ranking, metric)
        columns = {"positive_weight_sum": positive_weight.first(), **terms.columns}
        columns["value"] = metric.value_range.clip(columns["value"])
        if average == "ovo_weighted":
            columns["pair_weight"] = ranking.read_outcome("negative").total
        if self._options.needs_support:
            columns["support"] = read_outcome_minimum("weight_sum")
            columns["sample_size"] = read_outcome_minimum("rows")
        frame = ranking.aggregate_slices(
            terms.frame, [each.alias(name) for name, each in columns.items()]
        )
        frame = frame.with_columns(self._get_label(arm, CLASS_INDEX in ranking.keys))
        frame = self._add_class_weights(frame, average, self._get_groups(metric.is_per_class))
        return self._class_values.setdefault(
            (arm, metric.name), _ClassValues(frame.cache(), ranking, terms, average)
        )

    def _add_class_weights(
        self, classes: pl.LazyFrame, average: str, groups: Sequence[str]
    ) -> pl.LazyFrame:
        """Add each class's `class_weight` in the average. It is 0 if its value is undefined."""
        is_included, label = value.is_not_nan().fill_null(False), pl.col(LABEL)
        if average == "positive" and self._has_class_scores:
            positive = self._spec.resolve_positive_class()
            truth_name = repr(self._spec.label_spec.truth.name)
            classes = assert_no_violation(
                classes, build_positive_class_violation(label, positive, truth_name)
            )
            classes = classes.filter(label == pl.lit(positive.label).first())
        elif self._labels is not None and average in ("macro", "weighted"):
            is_included &= label.is_in(self._labels.implode())
        if self._spec.has_groups and average in ("macro", "weighted", *ONE_VS_ONE_AVERAGES):
            is_included = is_included.sum().over(*self._spec.slices.keys, LABEL) == 2
        # Polars would evaluate a nested window inside the outer one, so this takes two steps.
        weights = {"weighted": positive_weight, "ovo_weighted": pl.col("pair_weight").fill_nan(0)}
        classes = classes.with_columns(class_weight=is_included * weights.get(average, 1.0))
        return classes.with_columns(
            (class_weight / apply_over_keys(class_weight.sum(), groups)).fill_nan(0)
        )

    def _average_classes(self, arm: int, metric: Metric) -> pl.LazyFrame:
        is_included = class_weight > 0

        def compute_mean(name: str) -> pl.Expr:
            return (
                pl.when(is_included.any())
                .then((class_weight * pl.col(name)).filter(is_included).sum())
                .alias(name)
            )

        columns = [compute_mean("value"), positive_weight.sum()]
        if self._spec.approximate:
            columns.append(compute_mean("error"))
        if self._needs_variance:
            # The variance of a mean adds the classes by their squared weights.
            columns.append((1 / (class_weight**2 / size).filter(is_included).sum()).alias("size"))
            if has_resolution(metric):
                step_squared = ((class_weight * step) ** 2).filter(is_included).sum()
                columns += [step_squared.sqrt().alias("step"), compute_mean("bias")]
        if self._options.needs_support:
            columns.append(pl.sum("support", "sample_size"))
        classes = self._compute_class_values(arm, metric).frame
        return aggregate_by_keys(classes, self._get_groups(metric.is_per_class), columns)

    def _list_influences(self, arm: int, metric: Metric) -> pl.LazyFrame:
        """The table that `compute_influence_variance` takes."""
        classes, ranking, terms, average = self._compute_class_values(arm, metric)
        groups = self._get_groups(metric.is_per_class)
        # In a weighted average, a positive row also increases the weight of its class.
        mean = apply_over_keys((class_weight * value).filter(class_weight > 0).sum(), groups)
        weight_effect = (value - mean) / positive_weight if average == "weighted" else pl.lit(0.0)
        classes = classes.with_columns(weight_effect=weight_effect)
        lists = join_on_keys(
            terms.frame,
            classes.select(*ranking.keys, LABEL, value, class_weight, "weight_effect"),
            ranking.keys,
        )
        lists = lists.filter(class_weight > 0)

        tables = []
        for outcome, influence in terms.influences.items():
            proportion = class_weight.first() / ranking.read_outcome(outcome).total / 2
            row_count = pl.first(f"{outcome}_size")
            # Bessel's correction, as in DeLong's variance.
            influence *= (row_count / (row_count - 1).clip(lower_bound=0.5)).sqrt()
            if outcome == "positive":
                influence += pl.first("weight_effect")
            columns = [
                pl.first(LABEL),
                (influence * class_weight.first()).implode().alias(INFLUENCE),
                (proportion if outcome in OUTCOME_MASKS else pl.lit(0.0)).alias(PROPORTION),
                *(pl.first(f"{outcome}_{name}").alias(name) for name in ranking.row_columns),
            ]
            list_columns = [INFLUENCE, *ranking.row_columns]
            if self._pairs_by_bin:
                columns.append(pl.first(outcome).alias(SCORE))
                list_columns.append(SCORE)
            table = aggregate_by_keys(lists, ranking.keys, columns)
            table = table.explode(list_columns, empty_as_null=False, keep_nulls=False)
            tables.append(table.with_columns(pl.lit(outcome == "positive").alias(IS_POSITIVE)))
        table = pl.concat(tables)
        if WEIGHT not in ranking.row_columns:
            table = table.with_columns(**{WEIGHT: 1.0, WEIGHT_SQ: 1.0})
        influence, weight = pl.col(INFLUENCE), pl.col(WEIGHT)
        table = table.with_columns(pl.col(PROPORTION) * weight)
        if average == "ovo":  # The class sizes are fixed here, so each class is centred separately.
            class_mean = (influence * weight).sum().over(*ranking.keys, TRUE_CLASS_INDEX)
            table = table.with_columns(
                (influence - class_mean) * pl.col(CLASS_SCALE), weight / pl.col(CLASS_SCALE)
            )
        elif average == "ovo_weighted":
            effect = ((value - mean) * class_weight / pl.col("pair_weight")).alias(RANKING_EFFECT)
            table = join_on_keys(table, classes.select(*ranking.keys, effect), ranking.keys)
            table = compute_weighted_pair_influences(table, ranking.keys)
        if self._pairs_by_bin:
            return table.select(*self._keys, IS_POSITIVE, SCORE, INFLUENCE)
        unit = [UNIT] if UNIT in ranking.row_columns else []
        return table.select(*groups, INFLUENCE, PROPORTION, WEIGHT, WEIGHT_SQ, *unit)
