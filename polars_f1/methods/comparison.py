"""The rows of a comparison between two arms, which `compare` and `gaps` share."""

import polars as pl

from polars_f1._polars import lookup_by_index
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.evaluator import CLASS_RANK, DIFFERENCE_ERROR, Evaluator, validate_rates
from polars_f1.inference.distributions import compute_critical_z
from polars_f1.inference.estimate import METRIC_INDEX
from polars_f1.metrics.sufficient_statistics import ClassFlag
from polars_f1.spec.frame import InputFrame
from polars_f1.spec.scores import has_binned_scores

# The columns to sort by within a slice.
ROW_ORDER = [METRIC_INDEX, CLASS_RANK]


def list_error_columns(source: InputFrame, approximate: bool | float) -> list[pl.Expr]:
    """The bound on the error of the difference, if the scores are binned."""
    return (
        [pl.col(DIFFERENCE_ERROR).alias("error")]
        if approximate or has_binned_scores(source)
        else []
    )


def estimate_comparison(spec: EvaluationSpec, ci: float) -> pl.LazyFrame:
    """`Evaluator.estimate_metrics`, with each metric's name in `metric`."""
    compute_critical_z(ci)
    validate_rates(spec.metrics, "differences are tested")
    evaluator = Evaluator(spec, ci, needs_support=True)
    table = evaluator.estimate_metrics(ClassFlag.LISTED, evaluator.tabulate_row_totals())
    names = [metric.name for metric in spec.metrics]
    return table.with_columns(metric=lookup_by_index(names, pl.col(METRIC_INDEX), pl.String()))
