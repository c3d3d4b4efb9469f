"""The truth, and one model's scores."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import polars as pl

from polars_f1.errors import ErrorHint, InputError, format_values
from polars_f1.spec.binning import STORED_SCORE_BITS, search_sorted_edges
from polars_f1.spec.class_scores import ClassScores
from polars_f1.spec.dtypes import Label, get_element_dtype, is_list, is_text
from polars_f1.spec.frame import Column, InputFrame, Target
from polars_f1.spec.labels import LabelSpec, PositiveClass, resolve_label_columns
from polars_f1.spec.ranked_labels import RankedLabels
from polars_f1.spec.to_label import parse_threshold

MAX_THRESHOLDS = 1_000_000


def has_binned_scores(source: InputFrame) -> bool:
    return source.is_stored_counts and STORED_SCORE_BITS in source.schema


def validate_exact_scores(source: InputFrame, purpose: str) -> None:
    if has_binned_scores(source):
        raise InputError(
            f"{purpose} needs exact scores, but this counts table was binned with approximate "
            f"(it has {STORED_SCORE_BITS!r}). Its scores support only the metrics that can "
            "bound their error, such as 'roc_auc'. Evaluate the rows, "
            "or count them without approximate."
        )


def validate_stored_predictions(source: InputFrame, label_spec: LabelSpec) -> None:
    """Reject predicted labels that are computed from the scores of a binned counts table."""
    if not has_binned_scores(source):
        return
    for prediction in label_spec.predictions:
        columns = [prediction] if isinstance(prediction, Column) else prediction.columns
        if any(column.is_computed for column in columns):
            validate_exact_scores(source, "A threshold or a computed prediction")


def find_class_scores(
    source: InputFrame, scores: Target, role: str
) -> Mapping[Label, object] | ClassScores | None:
    """The per-class scores, including an unwrapped Array or Struct, or None for a single score."""
    if isinstance(scores, Mapping | ClassScores):
        return scores
    column = source.column(scores, role)
    if is_list(column.dtype) and get_element_dtype(column.dtype).is_integer():
        raise InputError(
            f"{role}: column {column.name!r} is {column.dtype}: it may hold class ids or scores.",
            ErrorHint(
                f"For a score for each class, pass polars_f1.class_scores({column.name!r}). "
                f"For ranked class ids, pass polars_f1.ranked_labels({column.name!r}).",
                "If it holds a score for each class, name the classes with --classes. "
                "For ranked class ids, pass --ranked-labels.",
            ),
        )
    is_vector = isinstance(column.dtype, pl.Array | pl.Struct)
    return ClassScores(scores, None) if is_vector and isinstance(scores, str | pl.Expr) else None


def select_top_label(source: InputFrame, ranking: RankedLabels, role: str) -> pl.Expr:
    column = source.column(ranking.column, role)
    lists = ranking.to_list_expr(column.expr, column.dtype, column.name)
    return lists.list.first().alias(column.name)


class ScoreSpec:
    """The score of the positive class, or a score for each class.

    Attributes
    ----------
    scores
        The score, or a List of scores if `has_class_scores`.
    labels
        The class of each score. It is None where they are 0, 1, ... up to the length of a List.
    dtype
        The type of one score.
    is_ranked
        Whether `scores` holds ranked labels of type `dtype`. `has_class_scores` is then true.
    """

    def __init__(
        self,
        source: InputFrame,
        y_true: Target,
        y_score: Target,
        pos_label: Label | None,
        role: str = "y_score",
        accepts_binned_scores: bool = False,
        accepts_ranked_labels: bool = False,
    ) -> None:
        if source.is_reweighted:
            raise InputError(
                "missing_labels='reweight' and label_strata apply to metrics of labels, and not to "
                "metrics or curves of scores such as 'roc_auc'. For those, pass the inverse of "
                "each row's probability of being labelled as weight."
            )
        if not accepts_binned_scores:
            validate_exact_scores(source, "This method or metric")
        self.label_spec = LabelSpec(source, {"y_true": y_true}, pos_label=pos_label)
        self.labels: pl.Series | None = None
        self.is_ranked = isinstance(y_score, RankedLabels)
        if isinstance(y_score, RankedLabels):
            if not accepts_ranked_labels:
                raise InputError(f"{role} must be scores here, and ranked_labels has none.")
            self._set_ranked_labels(source, y_true, y_score, role)
            return
        class_scores = find_class_scores(source, y_score, role)
        self.has_class_scores: bool = class_scores is not None
        if class_scores is None:
            self.labels = self.resolve_positive_class().label
            self.scores: Column = source.number(y_score, role)
        elif isinstance(class_scores, ClassScores):
            column = source.column(class_scores.column, role)
            self._set_class_labels(class_scores.resolve_classes(column.dtype, column.name), role)
            self.scores = source.column(
                class_scores.to_list_expr(column.expr, column.dtype).alias(column.name), role
            )
        else:
            columns = resolve_label_columns(source, class_scores, role).columns  # type: ignore[arg-type]
            self._set_class_labels(list(class_scores), role)
            has_one_dtype = len({column.dtype for column in columns}) == 1
            exprs = [each.expr if has_one_dtype else each.expr.cast(pl.Float64) for each in columns]
            list_dtype = pl.List(columns[0].dtype if has_one_dtype else pl.Float64)
            self.scores = Column(role, pl.concat_list(exprs), list_dtype, is_computed=True)
        self.dtype: pl.DataType = get_element_dtype(self.scores.dtype)
        if not (self.dtype.is_integer() or self.dtype.is_float()):
            self.dtype = pl.Float64()
        dtype = pl.List(self.dtype) if self.has_class_scores else self.dtype
        if dtype != self.scores.dtype:
            self.scores = replace(self.scores, expr=self.scores.expr.cast(dtype), dtype=dtype)

    def resolve_positive_class(self) -> PositiveClass:
        return self.label_spec.resolve_positive_class("map each class to its score column")

    def require_labels(self, purpose: str) -> pl.Series:
        if self.labels is None:
            raise InputError(
                f"{purpose} needs the number of classes, which a List dtype does not specify. "
                f"Name them, as in class_scores({self.scores.name!r}, range(10))."
            )
        return self.labels

    def get_label_at(self, position: pl.Expr) -> pl.Expr:
        if self.labels is None:
            return position.cast(self.label_spec.dtype)
        return pl.lit(self.labels.to_list(), pl.List(self.labels.dtype)).list.get(position)

    def get_class_index(self, label: pl.Expr, scores: pl.Expr) -> pl.Expr:
        """Null for a class that has no score."""
        if self.labels is None or self.labels.to_list() == list(range(len(self.labels))):
            return pl.when(
                label.cast(pl.Float64).is_between(0, self.count_classes(scores) - 1)
            ).then(label.cast(pl.UInt32, strict=False))
        indexes = range(len(self.labels))
        return label.replace_strict(self.labels, indexes, default=None, return_dtype=pl.UInt32)

    def count_classes(self, scores: pl.Expr) -> pl.Expr:
        """The number of classes. If `labels` is None, it is the length of the lists `scores`."""
        if self.labels is None:
            return scores.list.len().max().cast(pl.Int64).fill_null(1)
        return pl.lit(len(self.labels))

    def validate_no_pos_label(self) -> None:
        if self.has_class_scores and self.label_spec.pos_label is not None:
            raise InputError("pos_label requires one score column, but each class has a score.")

    def _set_ranked_labels(
        self, source: InputFrame, y_true: Target, ranking: RankedLabels, role: str
    ) -> None:
        targets = {"y_true": y_true, role: select_top_label(source, ranking, role)}
        self.dtype = self.label_spec.dtype = LabelSpec(source, targets).dtype
        self.has_class_scores = True
        column, dtype = source.column(ranking.column, role), pl.List(self.dtype)
        lists = ranking.to_list_expr(column.expr, column.dtype, column.name)
        self.scores = Column(column.name, lists.cast(dtype), dtype, is_computed=True)

    def _set_class_labels(self, classes: list[Label] | None, role: str) -> None:
        label_spec = self.label_spec
        if classes is None and not (label_spec.is_multilabel or is_text(label_spec.dtype)):
            label_spec.dtype = pl.Int64() if label_spec.dtype == pl.Null else label_spec.dtype
            return
        if classes is None or (is_text(label_spec.dtype) and not isinstance(classes[0], str)):
            raise InputError(
                f"{role} does not say which class each score is for. Name them in order, as in "
                "polars_f1.class_scores(column, ['cat', 'dog'])."
            )
        self.labels = label_spec.cast_labels(classes, role)
        if label_spec.declared_labels is not None and (
            missing_labels := set(label_spec.declared_labels) - set(self.labels)
        ):
            raise InputError(
                f"{role} has no column for {format_values(missing_labels)}, which y_true maps."
            )


def parse_thresholds(thresholds: Iterable[float], score_dtype: pl.DataType) -> pl.Series:
    if isinstance(thresholds, str) or not isinstance(thresholds, Iterable):
        raise InputError(f"thresholds must be a list of numbers, not {thresholds!r}.")
    values = sorted(set(map(parse_threshold, thresholds)))
    if not 0 < len(values) <= MAX_THRESHOLDS:
        raise InputError(
            f"thresholds holds {len(values):,} values, but takes 1 to {MAX_THRESHOLDS:,}. "
            "Omit it to use every distinct score."
        )
    are_integers = all(isinstance(value, int) and abs(value) < 2**63 for value in values)
    dtype = pl.Int64 if are_integers and score_dtype.is_integer() else pl.Float64
    return pl.Series("threshold", values, dtype)


def count_thresholds_reached(score: pl.Expr, dtype: pl.DataType, thresholds: pl.Series) -> pl.Expr:
    """The number of `thresholds` <= `score`. Floats compare in `dtype`, as in `to_label`."""
    if not dtype.is_float():
        dtype = pl.Int128() if thresholds.dtype.is_integer() else pl.Float64()
    return search_sorted_edges(score.cast(dtype), thresholds.cast(dtype))


def floor_to_thresholds(score: pl.Expr, dtype: pl.DataType, thresholds: Iterable[float]) -> pl.Expr:
    """The largest threshold <= `score`, or -inf. This is sufficient for a curve at `thresholds`."""
    edges = parse_thresholds(thresholds, dtype)
    threshold_count = count_thresholds_reached(
        score.fill_nan(None) if dtype.is_float() else score, dtype, edges
    )
    return pl.lit([float("-inf"), *map(float, edges)]).list.get(threshold_count)
