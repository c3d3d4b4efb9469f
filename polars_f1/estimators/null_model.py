"""D² scores, 1 - loss / null loss, where the null model predicts the slice's class proportions."""

import math
from collections.abc import Sequence
from itertools import product

import polars as pl

from polars_f1._polars import apply_over_keys
from polars_f1.aggregation.moments import Moment
from polars_f1.aggregation.pointwise import TRUE_CLASS, get_definition
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.pointwise_metrics import MIN_NULL_LOSS


def linearize_d2_moments(
    cells: pl.LazyFrame,
    keys: Sequence[str],
    metric: Metric,
    moments: Sequence[Moment],
    arms: Sequence[int],
) -> pl.LazyFrame:
    """Replace the `moments` of each row's loss by those of the D² score plus the row's influence.

    With `ratio` as mean loss / mean null loss, that value is
    `1 - ratio - (loss - ratio * null loss) / mean null loss`. It is linear in the loss within a
    true class. The class proportions minimise the mean null loss, so its derivative with respect
    to them is 0, and this influence is exact although they are estimated from the same rows.
    """
    compute_null_loss = get_definition(metric).null_loss
    assert compute_null_loss is not None
    weight, proportion = pl.col("included_weight"), pl.col("class_proportion")
    null_loss, null_sum, slice_weight = map(pl.col, ("null_loss", "null_sum", "slice_weight"))

    def sum_over_slice(values: pl.Expr) -> pl.Expr:
        return apply_over_keys(values.sum(), keys)

    # Polars would evaluate a nested window inside the outer one, so each takes its own step.
    cells = (
        cells.with_columns(slice_weight=sum_over_slice(weight))
        .with_columns(class_proportion=weight.sum().over(*keys, TRUE_CLASS) / slice_weight)
        .with_columns(proportion_squares=sum_over_slice(weight * proportion) / slice_weight)
        .with_columns(
            null_loss=pl.when(weight > 0).then(
                compute_null_loss(proportion, pl.col("proportion_squares"))
            )
        )
        .with_columns(null_sum=sum_over_slice(weight * null_loss))
    )
    is_defined = null_sum > MIN_NULL_LOSS * slice_weight
    cells = cells.with_columns(
        pl.when(is_defined).then(-slice_weight / null_sum).otherwise(math.nan).alias("slope"),
        *(
            (sum_over_slice(Moment(metric.name, (arm,), 1).read()) / null_sum).alias(f"ratio:{arm}")
            for arm in arms
        ),
    )
    slope = pl.col("slope")
    cells = cells.with_columns(
        (1 - pl.col(f"ratio:{arm}") * (1 + slope * null_loss)).alias(f"intercept:{arm}")
        for arm in arms
    )
    return cells.with_columns(
        pl.when(weight > 0).then(_expand_product(moment)).otherwise(0.0).alias(moment.name)
        for moment in moments
    )


def _expand_product(moment: Moment) -> pl.Expr:
    """`moment` of `intercept + slope * loss`, from the moments of the loss."""
    total = pl.lit(0.0)
    for takes_loss in product((False, True), repeat=len(moment.arms)):
        factors = list(zip(moment.arms, takes_loss, strict=True))
        loss_arms = tuple(arm for arm, is_loss in factors if is_loss)
        if loss_arms or moment.order == 4:
            term = moment._replace(arms=loss_arms).read()
        else:
            term = pl.col("included_weight" if moment.order == 1 else "included_weight_sq")
        for arm, is_loss in factors:
            term *= pl.col("slope" if is_loss else f"intercept:{arm}")
        total += term
    return total
