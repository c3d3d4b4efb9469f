"""The gradient of a statistic with respect to each sum of each class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from polars_f1.estimators.labels.scope import EstimateScope
from polars_f1.metrics.averaging import Statistic
from polars_f1.metrics.confusion_counts import ConfusionCounts, read_counts
from polars_f1.metrics.sufficient_statistics import ARM, SufficientStatistic, WeightColumns
from polars_f1.metrics.totals import SharedTerms

BESSEL_FACTOR = "bessel_factor"


@dataclass(frozen=True)
class Linearization:
    """A statistic, and the counts at which its gradient is taken.

    Attributes
    ----------
    key
        It makes the names of its columns unique.
    is_null_hypothesis
        A test uses the observed squared weights, and an interval their expected values.
    is_signed
        With two models, whether the baseline's gradient is negated to give their difference.
    """

    key: str
    statistic: Statistic
    get_counts: Callable[[WeightColumns], ConfusionCounts]
    is_null_hypothesis: bool = False
    is_signed: bool = True
    corrects_small_classes: bool = False

    def get_column_name(self, suffix: str) -> str:
        return f"{self.key}:{suffix}"

    def read_derivative(self, variable: SufficientStatistic) -> pl.Expr:
        return pl.col(self.get_column_name(f"derivative:{variable.name}"))

    def get_coefficients(self) -> dict[SufficientStatistic, pl.Expr]:
        """The effect of adding to each direct sum, which takes as much from its complement."""
        variables = self.statistic.variables
        coefficients = {each: self.read_derivative(each) for each in variables if not each.whole}
        for complement in variables:
            for part in complement.parts:
                coefficients[part] = coefficients.get(part, pl.lit(0.0)) - self.read_derivative(
                    complement
                )
        return coefficients


def add_gradients(
    sums: pl.LazyFrame, scope: EstimateScope, linearizations: Sequence[Linearization]
) -> pl.LazyFrame:
    terms, columns = _build_gradient_columns(tuple(linearizations), scope.weights, scope.is_paired)
    if any(each.corrects_small_classes for each in linearizations):
        sums = sums.with_columns(_compute_bessel_factor(scope.weights).alias(BESSEL_FACTOR))
    return scope.broadcast_sums(sums, terms).with_columns(columns).cache()


@lru_cache(maxsize=64)
def _build_gradient_columns(
    linearizations: tuple[Linearization, ...], weights: WeightColumns, is_paired: bool
) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """The terms to sum over classes, and each derivative from their totals."""
    terms, columns = SharedTerms("gradient_total"), []
    for each in linearizations:
        counts = each.get_counts(each.statistic.select_weights(weights)).with_gradients()
        gradient = each.statistic.formula(terms.build_total(counts)).gradient
        for variable, derivative in gradient.items():
            if each.corrects_small_classes:
                derivative *= pl.col(BESSEL_FACTOR)
            if is_paired and each.is_signed:
                derivative *= 2 * pl.col(ARM) - 1
            columns.append(derivative.alias(each.read_derivative(variable).meta.output_name()))
    return terms.columns, columns


def _compute_bessel_factor(weights: WeightColumns) -> pl.Expr:
    """The rows of a class are closer to its observed rate than to its true rate."""
    weight_sq = read_counts(weights.weight_sq).positives.value
    weight = read_counts(weights.weight).positives.value
    leverage = (weight_sq / weight / weight).fill_nan(0).clip(upper_bound=0.5)
    return 1 / (1 - leverage).sqrt()
