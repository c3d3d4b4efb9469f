"""The counts that every analysis reads, from one pass over the input."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from polars_f1.aggregation.combinations import count_combinations
from polars_f1.aggregation.single_labels import count_labels
from polars_f1.diagnostics.findings import Row
from polars_f1.diagnostics.keys import (
    STEP,
    SegmentKey,
    TimeAxis,
    find_time_key,
    index_time_steps,
    prepare_segment_key,
)
from polars_f1.diagnostics.report_metrics import ReportMetric, list_report_metrics
from polars_f1.errors import InputError, build_option_hint
from polars_f1.methods.counts import merge_counts, select_stored_columns
from polars_f1.metrics.metric import Metric
from polars_f1.namespace import Metrics
from polars_f1.spec.entities import Entities
from polars_f1.spec.entity_columns import EntityColumn
from polars_f1.spec.frame import STORED_COUNT, STORED_WEIGHT, Column, InputFrame, Target
from polars_f1.spec.labels import LabelSpec
from polars_f1.spec.slices import SliceSpec

TRUTH, PREDICTION, BASELINE, CLUSTER = "y_true", "y_pred", "baseline", "cluster"
# Of two classes, one with less than this proportion of the rows is the focus.
MAX_RARE_PROPORTION = 0.2


class LogCounts:
    """A counts table under fixed column names, and the options with which methods read it.

    Attributes
    ----------
    totals
        `table` without its keys.
    labels
        The classes that the user named, if any.
    focus
        The classes that the report is about: `labels`, or else a positive or rare class. None
        stands for all.
    """

    def __init__(
        self,
        source: InputFrame,
        label_spec: LabelSpec,
        slices: SliceSpec,
        requested_metric: Metric | None,
        ci: float,
        zero_division: float | None,
        metric_parameters: Mapping[str, Any],
    ) -> None:
        self.source, self.label_spec, self.ci = source, label_spec, ci
        self.cluster = CLUSTER if source.cluster else None
        self.metric_parameters = metric_parameters
        self._options = {"zero_division": zero_division, "ci": ci, "cluster": self.cluster}
        columns, (self.truth, self.prediction, *baselines) = _name_targets(label_spec)
        self.baseline: Any = baselines[0] if baselines else None
        self._value_columns = [*columns, CLUSTER] if source.cluster else list(columns)
        self.table = _count_rows(source, label_spec, slices, columns)
        self.row_count = int(self.table[STORED_COUNT].sum())
        self.time_axis: TimeAxis | None = None
        self.keys: list[SegmentKey] = []
        self._prepare_keys(slices)
        self.totals = self.sum_by()
        # This validates the missing labels for the whole report, so later calls drop them.
        report = Metrics(self.totals).report(
            self.truth, self.prediction, missing_labels=source.missing_labels
        )
        self.classes = report.collect().filter(kind="class")
        self.labels = label_spec.labels if label_spec.has_explicit_labels else None
        self.focus = self._select_focus(requested_metric)
        self.metrics = list_report_metrics(
            requested_metric, self.focus, self.labels, label_spec.is_multilabel
        )
        self.lead = self.metrics[0]

    @property
    def weight(self) -> pl.Expr:
        return pl.col(STORED_WEIGHT if self.source.is_weighted else STORED_COUNT)

    @property
    def has_one_class(self) -> bool:
        return self.focus is not None and len(self.focus) == 1

    def get_class_value(self, label: object) -> object:
        """The user's own label for `label`, which is a Boolean if a score was thresholded."""
        positive = self.label_spec.binarized_class
        if positive is None or label is None:
            return label
        value = positive.label[0]
        if label:
            return value
        return (not value) if isinstance(value, bool) else f"not {value}"

    def sum_by(self, *keys: str, table: pl.DataFrame | None = None) -> pl.DataFrame:
        return merge_counts(self.table if table is None else table, [*keys, *self._value_columns])

    def sum_steps(self, steps: Sequence[int]) -> pl.DataFrame:
        """`totals` for the rows in `steps`."""
        return self.sum_by(table=self.table.filter(pl.col(STEP).is_in(steps)))

    def build_options(self, labels: pl.Series | None) -> dict[str, Any]:
        return {
            **self._options,
            **self.metric_parameters,
            "labels": labels,
            "missing_labels": "drop",
        }

    def summarize(
        self, table: pl.DataFrame, metrics: Sequence[ReportMetric], by: str | None = None
    ) -> pl.DataFrame:
        """The table of `summary`. `metrics` must have the same `labels`."""
        names, options = [each.name for each in metrics], self.build_options(metrics[0].labels)
        summary = Metrics(table).summary(
            self.truth, self.prediction, metrics=names, by=by, **options
        )
        return summary.collect()

    def estimate(self, table: pl.DataFrame, metrics: Sequence[ReportMetric]) -> list[Row]:
        """The value and the interval of each of `metrics` on `table`."""
        summaries: dict[str, Row] = {}
        for group in group_by_labels(metrics):
            row = self.summarize(table, group).row(0, named=True)
            summaries |= {metric.name: row for metric in group}
        return [read_estimate(summaries[metric.name], metric.name) for metric in metrics]

    def _prepare_keys(self, slices: SliceSpec) -> None:
        for column, key in slices.columns.items():
            if key is find_time_key(slices.columns.values()):
                self.table, self.time_axis = index_time_steps(self.table, column, key.name)
            else:
                self.table, segment_key = prepare_segment_key(self.table, column, key.name)
                self.keys.append(segment_key)
        has_ranges = any(key.bin_column for key in self.keys)
        if has_ranges or (self.time_axis and self.time_axis.is_grouped):
            self.table = merge_counts(self.table)
        if self.time_axis and self.table[STEP].count() == 0:
            self.time_axis = None

    def _select_focus(self, requested_metric: Metric | None) -> pl.Series | None:
        spec = self.label_spec
        needs_positive = requested_metric is not None and requested_metric.average == "positive"
        if self.labels is not None and (len(self.labels) == 1 or not needs_positive):
            return self.labels
        if spec.binarized_class:
            return pl.Series([True])
        if spec.pos_label is not None:
            return spec.cast_labels([spec.pos_label], "pos_label")
        if needs_positive:
            assert requested_metric is not None
            if len(self.classes) > 2:
                raise InputError(
                    f"metric={requested_metric.name!r} is about one class, and the log has "
                    f"{len(self.classes):,}.",
                    build_option_hint(
                        "pos_label",
                        f"Name it with {{}}, or pass '{requested_metric.name}_macro'.",
                    ),
                )
            # This raises unless the labels have a default positive class.
            Metrics(self.totals).summary(
                self.truth, self.prediction, metrics="f1", missing_labels="drop"
            ).collect()
            return spec.resolve_positive_class("request an average such as 'f1_macro'").label
        support = pl.col("support")
        present = self.classes.filter(support > 0)
        rare = present.filter(support < MAX_RARE_PROPORTION * support.sum())["label"]
        return rare if len(present) == 2 and len(rare) and not spec.is_multilabel else None


def group_by_labels(metrics: Sequence[ReportMetric]) -> list[list[ReportMetric]]:
    """The groups of `metrics` that one call of a method can evaluate."""
    of_all_classes = [metric for metric in metrics if metric.labels is None]
    of_focus = [metric for metric in metrics if metric.labels is not None]
    return [group for group in (of_focus, of_all_classes) if group]


def read_estimate(row: Mapping[str, Any], name: str) -> Row:
    """The metric `name` in a row of a result. An undefined value is None."""
    values = {"value": row[name], "low": row.get(f"{name}_low"), "high": row.get(f"{name}_high")}
    return {key: None if value != value else value for key, value in values.items()}


def _count_rows(
    source: InputFrame, label_spec: LabelSpec, slices: SliceSpec, columns: Mapping[str, Column]
) -> pl.DataFrame:
    slices = slices.with_key(CLUSTER, source.cluster) if source.cluster else slices
    if label_spec.is_multilabel:
        table = count_combinations(source, slices, columns)
    else:
        table = count_labels(source, label_spec, slices, list(columns))
    return table.select(*slices.keys, *columns, *select_stored_columns(source)).collect()


def _name_targets(label_spec: LabelSpec) -> tuple[dict[str, Column], list[Any]]:
    """The columns to count, and the targets that name them in the counts."""
    columns: dict[str, Column] = {}
    targets: list[Target] = []
    for role, target in zip((TRUTH, PREDICTION, BASELINE), label_spec.targets, strict=False):
        if isinstance(target, EntityColumn):
            columns[role] = target
            targets.append(Entities(role, target.scheme, target.tags))
        elif isinstance(target, Column):
            columns[role] = target
            targets.append(role)
        else:
            names = {label: f"{role}[{label!r}]" for label in target.labels}
            columns.update(zip(names.values(), target.columns, strict=True))
            targets.append(names)
    return columns, targets
