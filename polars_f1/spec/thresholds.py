"""The `threshold` parameter, which converts predicted scores to labels."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from polars_f1.errors import InputError, format_values
from polars_f1.spec.frame import Column, InputFrame, IntoColumn
from polars_f1.spec.to_label import parse_threshold, to_label

type SingleThreshold = float | IntoColumn
type Threshold = SingleThreshold | Mapping[str, SingleThreshold] | None


def resolve_model_thresholds(
    threshold: Threshold, names: Mapping[str, str]
) -> dict[str, SingleThreshold]:
    """Map each model parameter to its threshold. `names` maps it to its column name."""
    if not isinstance(threshold, Mapping):
        return {} if threshold is None else dict.fromkeys(names, threshold)
    keys = {role: name if name in threshold else role for role, name in names.items()}
    if set(keys.values()) != set(threshold):
        raise InputError(
            f"threshold must map each model's name to a threshold: {format_values(names.values())}."
            f" It maps {format_values(threshold) or 'nothing'}. For per-label thresholds, map each "
            "label to polars_f1.to_label(score, threshold)."
        )
    return {role: threshold[key] for role, key in keys.items()}


def apply_threshold(source: InputFrame, score: Column, threshold: SingleThreshold) -> Column:
    """The Boolean column `score >= threshold`."""
    if isinstance(threshold, str | pl.Expr):
        threshold = source.number(threshold, "threshold").expr
        if score.dtype.is_float():  # Compare in the score's dtype, as with a scalar threshold.
            threshold = threshold.cast(score.dtype)
    else:
        threshold = parse_threshold(threshold)
    return replace(
        score, expr=to_label(score.expr, threshold), dtype=pl.Boolean(), is_computed=True
    )
