"""The validated arguments of a call: what to evaluate, on which rows and in which slices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from polars_f1._polars import assert_no_rows
from polars_f1.errors import InputError, format_values
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.label_metrics import ExactMatch, RowProportion
from polars_f1.metrics.metric import Metric, get_metric_kind
from polars_f1.metrics.pointwise_metrics import PointwiseMetric
from polars_f1.metrics.registry import MetricResolver, build_resolver, get_entry, needs_scores
from polars_f1.metrics.sufficient_statistics import ARM
from polars_f1.spec.binning import STORED_SCORE_BITS, parse_score_bits
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, Target
from polars_f1.spec.labels import LabelSpec, PositiveClass
from polars_f1.spec.predictions import build_label_spec, validate_no_entities
from polars_f1.spec.ranked_labels import RankedLabels
from polars_f1.spec.scores import (
    ScoreSpec,
    has_binned_scores,
    validate_exact_scores,
    validate_stored_predictions,
)
from polars_f1.spec.slices import SliceSpec
from polars_f1.spec.thresholds import Threshold

type MacroLabels = Literal["observed", "true"]

# Entities have no true negatives, so their metrics may read only these.
ENTITY_STATISTICS = frozenset({sums.TP, sums.FP, sums.FN})


@dataclass(frozen=True, eq=False)
class EvaluationSpec:
    """
    Attributes
    ----------
    label_spec
        The truth and each model's predicted labels. If no metric needs those, only the truth.
    score_specs
        Each model's scores, if a metric needs them.
    adjust_for
        The keys whose mix a comparison between groups holds fixed, or None for no adjustment.
    score_bits
        The significant bits to which ranking metrics round the scores, or None for no rounding.
    single_score_label
        The label under which the metrics of one score column are reported, as a series of one.
    """

    source: InputFrame
    slices: SliceSpec
    label_spec: LabelSpec
    score_specs: Sequence[ScoreSpec]
    resolver: MetricResolver
    macro_labels: MacroLabels = "observed"
    score_bits: int | None = None
    single_score_label: pl.Series | None = None
    metrics: Sequence[Metric] = ()
    adjust_for: object = None

    @property
    def approximate(self) -> bool:
        """Whether the metrics of scores have an error bound."""
        return self.score_bits is not None or has_binned_scores(self.source)

    @property
    def is_paired(self) -> bool:
        """Whether two models are compared on the same rows."""
        return max(len(self.label_spec.predictions), len(self.score_specs)) > 1

    @property
    def has_groups(self) -> bool:
        """Whether one model is compared between sets of rows."""
        return self.slices.comparison is not None

    @property
    def has_arms(self) -> bool:
        return self.is_paired or self.has_groups

    @property
    def arm_keys(self) -> list[str]:
        """The keys of a slice, and `ARM` in a comparison."""
        return [*self.slices.keys, ARM] if self.has_arms else self.slices.keys

    @property
    def aggregation_slices(self) -> SliceSpec:
        """The slices to aggregate by. Each arm of a comparison between groups is one."""
        return self.slices.with_key(ARM, None) if self.has_groups else self.slices

    @property
    def label_dtype(self) -> pl.DataType:
        label = self.single_score_label
        return self.label_spec.dtype if label is None else label.dtype

    def resolve_positive_class(self) -> PositiveClass:
        if self.single_score_label is not None:
            return PositiveClass(self.single_score_label, is_named=True)
        return self.label_spec.resolve_positive_class("ask for an average such as 'f1_macro'")

    def resolve_metric(self, name: str) -> Metric:
        if self.label_spec.entities:
            _validate_entity_metric(name, self.resolver)
        metric = self.resolver.resolve(name)
        return replace(metric, is_reweighted=True) if self.source.is_reweighted else metric

    def with_metrics(self, metrics: Iterable[Metric]) -> EvaluationSpec:
        return replace(self, metrics=tuple(metrics))


def build_evaluation_spec(
    source: InputFrame,
    slices: SliceSpec,
    targets: Mapping[str, Target],
    metric_names: Sequence[str],
    *,
    labels: Iterable[Label] | None = None,
    pos_label: Label | None = None,
    threshold: Threshold = None,
    zero_division: float | None = None,
    macro_labels: MacroLabels = "observed",
    parameters: Mapping[str, object] | None = None,
    approximate: bool | float = False,
    adjust_for: object = None,
) -> EvaluationSpec:
    """`targets` maps each argument's name to its value, the truth first."""
    validate_macro_labels(macro_labels)
    definitions = [get_entry(name).definition for name in metric_names if not needs_scores(name)]
    has_score_metrics = len(definitions) < len(metric_names)
    (truth_name, truth), *models = targets.items()
    score_specs = []
    if has_score_metrics:
        validate_no_entities(targets)
        if any(isinstance(model, RankedLabels) for _, model in models):
            _validate_ranked_label_metrics(metric_names)
        if has_binned_scores(source):
            _validate_binned_counts(source, metric_names, [model for _, model in models])
        score_specs = [
            ScoreSpec(
                source,
                truth,
                model,
                pos_label,
                name,
                accepts_binned_scores=True,
                accepts_ranked_labels=True,
            )
            for name, model in models
        ]
        if len({score_spec.has_class_scores for score_spec in score_specs}) > 1:
            raise InputError(
                "One model has one score and the other a score for each class. Give both alike."
            )
    has_single_score = has_score_metrics and not score_specs[0].has_class_scores

    if definitions or threshold is not None or not has_score_metrics:
        needs_labels = not all(isinstance(each, RowProportion) for each in definitions)
        label_spec = build_label_spec(
            source, targets, labels, pos_label, threshold, has_score_metrics, needs_labels
        )
        validate_stored_predictions(source, label_spec)
    else:
        class_labels = None if has_single_score else labels
        label_spec = LabelSpec(source, {truth_name: truth}, class_labels, pos_label)
        if label_spec.dtype == pl.Null:
            label_spec.dtype = score_specs[0].label_spec.dtype

    spec = EvaluationSpec(
        source,
        slices,
        label_spec,
        score_specs,
        build_resolver(parameters or {}, zero_division, label_spec.is_multilabel),
        macro_labels,
        parse_score_bits(approximate),
        single_score_label=pl.Series(sums.LABEL, [True]) if has_single_score else None,
        adjust_for=adjust_for,
    )
    if not any(reads_unlabelled_weights(name) for name in metric_names):
        source.is_weight_optional = label_spec.is_unlabelled
    return spec.with_metrics(map(spec.resolve_metric, metric_names))


def accepts_binned_scores(metric_name: str) -> bool:
    definition = get_entry(metric_name).definition
    if isinstance(definition, PointwiseMetric):
        return definition.is_monotonic
    return get_metric_kind(definition) == "ranking"


def _validate_ranked_label_metrics(metric_names: Sequence[str]) -> None:
    for name in filter(needs_scores, metric_names):
        definition = get_entry(name).definition
        if not (isinstance(definition, PointwiseMetric) and definition.accepts_ranked_labels):
            raise InputError(
                f"{name!r} needs scores, and ranked_labels has none. "
                "Use 'top_k_accuracy', 'mrr' or a metric of labels."
            )


def _validate_binned_counts(
    source: InputFrame, metric_names: Sequence[str], models: Sequence[Target]
) -> None:
    """The error bounds hold only if one monotonic function has rounded all the scores."""
    for name in metric_names:
        if not accepts_binned_scores(name):
            validate_exact_scores(source, repr(name))
    for model in models:
        for score in model.values() if isinstance(model, Mapping) else [model]:
            if isinstance(score, pl.Expr) and source.column(score, "y_pred").is_computed:
                validate_exact_scores(source, "A computed score")
    source.frame = assert_no_rows(
        source.frame,
        pl.col(STORED_SCORE_BITS).n_unique() > 1,
        f"{STORED_SCORE_BITS!r} has several values: counts tables can be stacked only if they "
        "were counted with the same value of approximate.",
    )


def reads_unlabelled_weights(metric_name: str) -> bool:
    definition = get_entry(metric_name).definition
    return not (definition.needs_truth or isinstance(definition, RowProportion))


def validate_macro_labels(macro_labels: MacroLabels) -> None:
    if macro_labels not in ("observed", "true"):
        raise InputError(f"macro_labels must be 'observed' or 'true', not {macro_labels!r}.")


def _validate_entity_metric(name: str, resolver: MetricResolver) -> None:
    definition, average = get_entry(name)
    if isinstance(definition, RowProportion):
        return
    if isinstance(getattr(definition, "multilabel", None), ExactMatch):
        return
    if average not in (None, "samples"):
        variables = resolver.build_metric(name, definition, "each").statistic.variables
        if ENTITY_STATISTICS.issuperset(variables):
            return
    raise InputError(
        f"{name!r} is no metric of entities, which have no true negatives. They take the metrics "
        f"of tp, fp and fn, such as 'f1', with _micro, _macro or _weighted, and "
        f"{format_values(['accuracy', 'coverage', 'unpredicted_rate'])}."
    )
