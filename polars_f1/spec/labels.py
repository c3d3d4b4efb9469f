"""The classification task: the truth, the predictions and the classes to report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from polars_f1.errors import ErrorHint, InputError, build_option_hint, format_values
from polars_f1.spec.dtypes import Label, build_label_series, is_list, is_text, resolve_common_dtype
from polars_f1.spec.entities import Entities
from polars_f1.spec.entity_columns import resolve_entity_columns, resolve_entity_type_dtype
from polars_f1.spec.frame import Column, InputFrame, IntoColumn, Target
from polars_f1.spec.thresholds import Threshold, apply_threshold, resolve_model_thresholds


@dataclass(frozen=True, eq=False)
class LabelColumns:
    """One column for each label: indicators of a label set, or scores."""

    name: str
    labels: pl.Series
    columns: list[Column]


@dataclass(frozen=True, eq=False)
class PositiveClass:
    """`label` has length 1. Unless `is_named`, it is a default to validate against the data."""

    label: pl.Series
    is_named: bool


def resolve_label_columns(
    source: InputFrame, mapping: Mapping[Any, IntoColumn], role: str
) -> LabelColumns:
    columns = [source.number(target, f"{role}[{label!r}]") for label, target in mapping.items()]
    return LabelColumns(role, build_label_series(mapping, None, role), columns)


def _resolve_target(source: InputFrame, target: Target, role: str) -> Column | LabelColumns:
    if isinstance(target, Mapping):
        return resolve_label_columns(source, target, role)
    return source.column(target, role)


def has_entities(targets: Mapping[str, Target]) -> bool:
    return any(isinstance(target, Entities) for target in targets.values())


class LabelSpec:
    """The truth and the predictions of a call, validated against the schema.

    Parameters
    ----------
    targets
        The arguments by parameter name, with the truth first.

    Attributes
    ----------
    dtype
        The type in which labels are compared and reported.
    declared_labels
        The keys of any mappings. They are classes whether or not they occur.
    binarized_class
        If one score is thresholded, the positive class against which the truth is binarized.
    entities
        The truth and the predictions, if they are entities. `is_multilabel` is then true.
    """

    def __init__(
        self,
        source: InputFrame,
        targets: Mapping[str, Target],
        labels: Iterable[Label] | None = None,
        pos_label: Label | None = None,
        threshold: Threshold = None,
    ) -> None:
        self.entities = resolve_entity_columns(source, targets) if has_entities(targets) else []
        resolved: Sequence[Column | LabelColumns] = self.entities
        if not self.entities:
            resolved = [_resolve_target(source, target, role) for role, target in targets.items()]
        self.truth, *self.predictions = resolved
        self.pos_label = pos_label
        self.binarized_class: PositiveClass | None = None
        if threshold is not None:
            self._apply_thresholds(source, targets, threshold)
        self.targets = [self.truth, *self.predictions]
        self.is_multilabel = bool(self.entities) or self._detect_label_sets()
        mappings = [target for target in self.targets if isinstance(target, LabelColumns)]
        columns = [target for target in self.targets if isinstance(target, Column)]
        self.has_only_indicators = not columns
        self.dtype: pl.DataType = pl.Boolean()
        if self.entities:
            self.dtype = resolve_entity_type_dtype(self.entities)
        elif not self.binarized_class:
            self.dtype = resolve_common_dtype(columns) if columns else mappings[0].labels.dtype
        self.declared_labels = self._resolve_declared_labels(mappings)
        self.has_explicit_labels = labels is not None
        self.labels = None if labels is None else self.cast_labels(labels, "labels")
        if self.labels is None and self.has_only_indicators:
            self.labels = self.declared_labels
        if self.pos_label is not None:
            self.cast_labels([self.pos_label], "pos_label")
        if self.is_multilabel and self.dtype == pl.Null:  # Polars has no set operations on Null.
            self.dtype = pl.String()

    def cast_labels(self, values: Iterable[object], role: str) -> pl.Series:
        if self.binarized_class:
            role += " (with a threshold, the classes are True and False)"
        labels = build_label_series(values, self.dtype, role)
        self.dtype = labels.dtype  # Columns that are all null take the type of the labels.
        if self.has_only_indicators and self.declared_labels is not None:
            unknown_labels = set(labels) - set(self.declared_labels)
            if unknown_labels:
                raise InputError(
                    f"{role}: the mappings have no {format_values(unknown_labels)}. "
                    f"Their labels are {format_values(self.declared_labels)}."
                )
        return labels

    def resolve_positive_class(self, otherwise: str) -> PositiveClass:
        """The class `pos_label`, by default 1 or True. `otherwise` completes the error hint."""
        if self.pos_label is None and (self.is_multilabel or is_text(self.dtype)):
            raise InputError(
                f"It is not known which class of {self.truth.name!r} is positive.",
                build_option_hint("pos_label", f"Name it with {{}}, or {otherwise}."),
            )
        label = self.cast_labels([1 if self.pos_label is None else self.pos_label], "pos_label")
        return PositiveClass(label, self.pos_label is not None)

    @property
    def is_unlabelled(self) -> pl.Expr:
        """Whether a row of the input has no true label."""
        columns = [self.truth] if isinstance(self.truth, Column) else self.truth.columns
        return pl.all_horizontal(
            (column.expr.fill_nan(None) if column.dtype.is_float() else column.expr).is_null()
            for column in columns
        )

    def get_single_label_columns(self, why: str) -> list[Column]:
        """The truth and the predictions. Multilabel input raises `InputError(why)`."""
        if self.is_multilabel:
            raise InputError(why)
        return [target for target in self.targets if isinstance(target, Column)]

    def get_ordinal_value(self, label: pl.Expr) -> pl.Expr:
        """A label's ordinal value: its index in `labels` or in an Enum, or its numeric value."""
        if self.labels is None and is_text(self.dtype) and self.dtype != pl.Enum:
            raise InputError(
                "Text labels have no order by default.",
                build_option_hint("labels", "List them in order with {}."),
            )
        return self.rank_label(label).to_physical().cast(pl.Float64)

    def rank_label(self, label: pl.Expr) -> pl.Expr:
        labels = self.labels
        if labels is None:
            return label
        return label.replace_strict(
            labels, range(len(labels)), default=None, return_dtype=pl.UInt32
        )

    def _apply_thresholds(
        self, source: InputFrame, targets: Mapping[str, Target], threshold: Threshold
    ) -> None:
        truth_role, *roles = targets
        models = dict(zip(roles, self.predictions, strict=True))
        names = {role: model.name for role, model in models.items()}
        thresholds = resolve_model_thresholds(threshold, names)
        truth = LabelSpec(source, {truth_role: targets[truth_role]}, pos_label=self.pos_label)
        self.predictions = []
        for role, model in models.items():
            if isinstance(model, LabelColumns) != truth.is_multilabel:
                raise InputError(_describe_threshold_mismatch(role, truth.is_multilabel))
            if isinstance(model, LabelColumns):
                columns = [apply_threshold(source, c, thresholds[role]) for c in model.columns]
                self.predictions.append(replace(model, columns=columns))
            else:
                score = source.number(targets[role], role)
                self.predictions.append(apply_threshold(source, score, thresholds[role]))
        if not truth.is_multilabel:
            self.binarized_class = truth.resolve_positive_class(
                "pass predicted labels and no threshold"
            )
            self.pos_label = None

    def _detect_label_sets(self) -> bool:
        set_targets: list[Column | LabelColumns] = []
        scalar_names = []
        for target in self.targets:
            if isinstance(target, LabelColumns) or is_list(target.dtype):
                set_targets.append(target)
            elif target.dtype != pl.Null:
                scalar_names.append(target.name)
        if set_targets and scalar_names:
            raise InputError(
                f"{set_targets[0].name!r} holds sets of labels, but {scalar_names[0]!r} holds "
                "one label a row.",
                ErrorHint(
                    f"For multilabel data pass pl.concat_list({scalar_names[0]!r}); to pick the "
                    "class with the highest score, pass polars_f1.class_scores(column) or "
                    "polars_f1.to_label({...}).",
                    "To pick the class with the highest score, pass --argmax.",
                ),
            )
        for target in set_targets:
            if isinstance(target, Column) and resolve_common_dtype([target]) == pl.Boolean:
                raise InputError(describe_indicator_vectors(target.name))
        return bool(set_targets)

    def _resolve_declared_labels(self, mappings: list[LabelColumns]) -> pl.Series | None:
        if not mappings:
            return None
        first = mappings[0]
        for other in mappings[1:]:
            if unmatched_labels := set(first.labels) ^ set(other.labels):
                raise InputError(
                    f"{first.name} and {other.name} must map the same labels, "
                    f"but only one has {format_values(sorted(unmatched_labels, key=str))}."
                )
        declared = build_label_series(first.labels, self.dtype, first.name)
        self.dtype = declared.dtype
        return declared


def describe_indicator_vectors(name: str) -> str:
    return (
        f"column {name!r} holds indicator vectors such as [0, 1, 0], but a list is read as a set "
        f"of labels. Map each label to its indicator: {{'a': pl.col({name!r}).list.get(0), ...}}."
    )


def _describe_threshold_mismatch(role: str, is_multilabel: bool) -> str:
    if is_multilabel:
        return f"The truth holds sets of labels, so {role} must map each label to its score."
    return (
        f"{role} maps several classes to scores, and with one label a row the highest wins. "
        "Pass polars_f1.to_label({...}) and no threshold."
    )


def validate_no_pos_label(label_spec: LabelSpec, method: str) -> None:
    if label_spec.pos_label is not None:
        raise InputError(
            f"{method} covers every class.",
            ErrorHint(
                "It takes pos_label only with threshold.",
                "It takes --pos-label only with --threshold.",
                "pos_label",
            ),
        )
