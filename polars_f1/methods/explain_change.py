"""Why a metric differs between two periods: the traffic mix, or the predictions."""

from collections.abc import Iterable, Sequence
from math import comb
from numbers import Integral
from typing import Any

import polars as pl

from polars_f1._polars import lookup_by_index
from polars_f1.aggregation.strata import TRUTH, resolve_stratum_keys
from polars_f1.errors import InputError
from polars_f1.estimators.change.decomposition import (
    EFFECT_COLUMNS,
    ROW_INDEX,
    explain_difference,
    validate_decomposable,
)
from polars_f1.estimators.change.segments import SUBSET, list_subsets
from polars_f1.evaluation_spec import build_evaluation_spec
from polars_f1.inference.distributions import compute_critical_z
from polars_f1.methods.docstrings import document_parameters
from polars_f1.metrics.registry import needs_scores
from polars_f1.metrics.sufficient_statistics import LABEL
from polars_f1.spec.dtypes import Label
from polars_f1.spec.frame import InputFrame, IntoColumn, Keys, MissingLabels, Namespace, Target
from polars_f1.spec.numeric_ranges import NumericRanges
from polars_f1.spec.slice_keys import By
from polars_f1.spec.slices import SliceSpec
from polars_f1.spec.thresholds import Threshold

MAX_TOP = 1_000
MAX_SUBSETS = 500


@document_parameters
def explain_change(
    self: Namespace,
    y_true: Target,
    y_pred: Target,
    *,
    between: IntoColumn | Sequence[IntoColumn],
    reference: object,
    among: IntoColumn | NumericRanges | Sequence[IntoColumn | NumericRanges] = (),
    metric: str = "f1_macro",
    depth: int = 2,
    top: int = 10,
    ci: float = 0.95,
    by: By = None,
    labels: Iterable[Label] | None = None,
    threshold: Threshold = None,
    pos_label: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    cluster: IntoColumn | None = None,
    zero_division: float | None = None,
    missing_labels: MissingLabels = None,
    label_strata: Keys = None,
    **metric_parameters: Any,
) -> pl.LazyFrame:
    """Split a metric's change into the traffic mix and the predictions, and find its segments.

    A stratum is one combination of all `among` keys and the true class. The split is accounting,
    and no proof of cause.

    Parameters
    ----------
    reference
        The value of `between` to compare the other values with.
    among
        The keys that describe the traffic. Wrap a number in `numeric_ranges`.
    metric
        A rate of single labels, with one value for each slice.
    depth
        A segment combines up to this many keys, the true class among them.
    top
        How many segments of each kind to list.
    {shared}

    Returns
    -------
    LazyFrame
        The columns are `*by, <between>, kind, *among, label, sliced_by, reference_share, share,
        reference_value, value, effect, low, high, p_adjusted, support`. The effect of the kind
        `total` is the difference of `gaps`. It is the sum of `mix`, from the strata's shares,
        `performance`, from the predictions within strata, and `unmatched`, from strata that occur
        on one side only. `segment_performance` and `segment_mix` are the largest such effects of
        segments, sorted by the part outside more significant segments. Their values are
        accuracies, and their `p_adjusted` is Holm's over all segments tested.

    Examples
    --------
    >>> df = pl.DataFrame({"week": [1] * 4 + [2] * 4, "os": list("aabb") * 2, "y": 1})
    >>> counts = pl.Series([72, 8, 10, 10, 45, 5, 25, 25])
    >>> df = df.with_columns(y_hat=pl.Series([1, 0] * 4), n=counts)
    >>> table = df.metrics.explain_change(
    ...     "y", "y_hat", between="week", reference=1, among="os", metric="accuracy", count="n"
    ... )
    >>> table.select("kind", pl.col("effect").round(2)).head(3).collect().rows()
    [('total', -0.12), ('mix', -0.12), ('performance', 0.0)]
    """
    source = InputFrame(
        self.frame,
        weight,
        count,
        cluster=cluster,
        missing_labels=missing_labels,
        label_strata=label_strata,
    )
    if reference is None:
        raise InputError("explain_change needs reference, the value of between to compare with.")
    if not isinstance(metric, str):
        raise InputError(f"metric must be the name of one metric, not {metric!r}.")
    if needs_scores(metric):
        raise InputError(
            f"explain_change takes metrics of labels, but {metric!r} is one of scores."
        )
    slices = SliceSpec(source, by).with_comparison_groups(source, between, reference)
    keys = resolve_stratum_keys(source, among, "among")
    _validate_search_size(len(keys) + 1, depth, top)
    spec = build_evaluation_spec(
        source,
        slices,
        {"y_true": y_true, "y_pred": y_pred},
        [metric],
        labels=labels,
        pos_label=pos_label,
        threshold=threshold,
        zero_division=zero_division,
        parameters=metric_parameters,
    )
    validate_decomposable(spec, "explain_change")
    table = explain_difference(spec, keys, depth, top, compute_critical_z(ci))

    names = {key.name: key.column.name for key in keys} | {TRUTH: LABEL}
    subset_names = [",".join(map(names.__getitem__, each)) for each in list_subsets(keys, depth)]
    if slices.levels:
        raise InputError("explain_change takes no rollup or cube: both would fill sliced_by.")
    columns = [
        pl.col("kind"),
        *(pl.col(key).alias(name) for key, name in names.items()),
        lookup_by_index(subset_names, pl.col(SUBSET), pl.String()).alias("sliced_by"),
        *(pl.col(name) for name in EFFECT_COLUMNS if name not in ("p_value", "support")),
        pl.col("p_value").alias("p_adjusted"),
        pl.col("support")
        .fill_null(0)
        .round(9 if source.is_weighted else 0)
        .cast(source.count_dtype),
    ]
    result_names = [column.meta.output_name() for column in columns]
    for key in keys:
        if result_names.count(key.column.name) > 1:
            raise InputError(
                f"among: {key.column.name!r} is also a column of the result. Rename it with .alias."
            )
    return slices.sort_and_name(table, columns, [ROW_INDEX])


def _validate_search_size(key_count: int, depth: int, top: int) -> None:
    for name, value, lowest in (("depth", depth, 1), ("top", top, 0)):
        if not (isinstance(value, Integral) and lowest <= value <= MAX_TOP):
            raise InputError(
                f"{name} must be an integer from {lowest} to {MAX_TOP:,}, not {value!r}."
            )
    subset_count = sum(comb(key_count, size) for size in range(1, depth + 1))
    if subset_count > MAX_SUBSETS:
        raise InputError(
            f"among and depth={depth} give {subset_count:,} combinations of keys, and the limit is "
            f"{MAX_SUBSETS}. Use fewer keys or a smaller depth."
        )
