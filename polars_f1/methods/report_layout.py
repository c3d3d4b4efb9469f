"""The layout of a report: a row for each class, then for each average and each count of rows."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from polars_f1.estimators.base import CLASS_SUPPORT, IS_REPORTED, SliceTotal
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.evaluator import Evaluator
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.registry import get_entry
from polars_f1.metrics.sufficient_statistics import LABEL

MISSING_KINDS = ("unlabelled", "unpredicted")
# These rows hold only a count in `support`, and appear where it is positive.
COUNT_TOTALS: dict[str, SliceTotal] = {
    "unlabelled": "unlabelled",
    "unpredicted": "unpredicted",
    "excluded": "excluded",
    "sentences": "labelled",
}
COUNT_KINDS = tuple(COUNT_TOTALS)


class _Layout(NamedTuple):
    # The columns of the table of classes that each slice keeps as lists.
    class_columns: list[str]
    # Each column of the result, as a list in the row of its slice.
    lists: dict[str, pl.Expr]
    result_columns: list[pl.Expr]


def build_report(
    spec: EvaluationSpec,
    names: Sequence[str],
    averages: Sequence[str],
    count_kinds: Sequence[str],
    ci: float | None,
) -> pl.LazyFrame:
    """The table of the per-class metrics `names`, each with those of `averages` that it has."""
    metrics = []
    for name in names:
        definition = get_entry(name).definition
        each = spec.resolve_metric(f"{name}_each")
        if each.is_count:  # A count has only a sum over the classes, which is shown as micro.
            metrics += [each, spec.resolver.build_metric(f"{name}_micro", definition, "micro")]
        else:
            own_averages = [average for average in averages if average in definition.averages]
            metrics += [
                each,
                *(spec.resolve_metric(f"{name}_{average}") for average in own_averages),
            ]
    evaluator = Evaluator(spec.with_metrics(metrics), ci)
    suffixes = tuple((metric, tuple(evaluator.list_columns(metric))) for metric in metrics)
    layout = _build_layout(suffixes, tuple(averages), tuple(count_kinds), spec.source.count_dtype)
    totals: list[SliceTotal] = ["averaged_support", *(COUNT_TOTALS[kind] for kind in count_kinds)]
    table = evaluator.tabulate_slices(totals, evaluator.tabulate_classes(), layout.class_columns)
    rows = table.select(*spec.slices.keys, **layout.lists).explode(*layout.lists).drop_nulls("kind")
    return spec.slices.name_columns(rows, layout.result_columns)


@lru_cache(maxsize=64)
def _build_layout(
    suffixes: tuple[tuple[Metric, tuple[str, ...]], ...],
    averages: tuple[str, ...],
    count_kinds: tuple[str, ...],
    count_dtype: pl.DataType,
) -> _Layout:
    """It is cached, since building these expressions takes as long as running a small report."""
    class_columns, count_columns = {LABEL: LABEL}, {"support"}
    extra_rows = {
        kind: {"kind": pl.lit(kind), "support": pl.col("averaged_support")} for kind in averages
    }
    for metric, own_suffixes in suffixes:
        stem = metric.name.removesuffix(f"_{metric.average}")
        for suffix in own_suffixes:
            if metric.is_per_class:
                class_columns[stem + suffix] = metric.name + suffix
            else:
                extra_rows[str(metric.average)][stem + suffix] = pl.col(metric.name + suffix)
        if metric.is_count:
            count_columns.add(stem)
    class_columns["support"] = CLASS_SUPPORT
    for kind in count_kinds:
        total = pl.col(COUNT_TOTALS[kind])
        extra_rows[kind] = {"kind": pl.when(total > 0).then(pl.lit(kind)), "support": total}

    class_lists = {
        "kind": pl.col(IS_REPORTED).list.eval(pl.when(pl.element()).then(pl.lit("class"))),
        **{name: pl.col(column) for name, column in class_columns.items()},
    }
    lists = {
        name: items.list.concat([row.get(name, pl.lit(None)) for row in extra_rows.values()])
        for name, items in class_lists.items()
    }
    columns = [
        pl.col(name).cast(count_dtype) if name in count_columns else pl.col(name) for name in lists
    ]
    return _Layout([IS_REPORTED, *class_columns.values()], lists, columns)
