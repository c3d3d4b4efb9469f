"""Contributions: what each row of a counts table adds to the sums of each class.

The aggregators for single labels, label sets and entities all return this table. Its columns are:

- the keys of the slice, and `ARM` where there are two models;
- `LABEL`, the class that is added to;
- for each requested statistic, a column of that name with what one input row adds to it;
- the weight columns, which give the number and the weight of such input rows;
- for a variance, `UNIT` and `EXPECTED_WEIGHT_SQ`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_f1.aggregation.squared_weights import EXPECTED_WEIGHT_SQ, add_expected_weight_sq
from polars_f1.metrics.sufficient_statistics import (
    ARM,
    SAMPLING_STRATUM,
    UNIT,
    WEIGHTED,
    SufficientStatistic,
    WeightColumns,
)


@dataclass(frozen=True)
class ContributionRequest:
    statistics: tuple[SufficientStatistic, ...]
    weights: WeightColumns
    for_variance: bool = False
    is_stratified: bool = False

    @property
    def stratum_columns(self) -> list[str]:
        return [SAMPLING_STRATUM] if self.for_variance and self.is_stratified else []

    @property
    def inherited_columns(self) -> list[str]:
        """The columns that each contribution inherits from its row of counts."""
        if not self.for_variance:
            return self.weights.distinct
        columns = [UNIT, *self.stratum_columns, *self.weights.distinct]
        return [*columns, EXPECTED_WEIGHT_SQ] if self.weights == WEIGHTED else columns


def index_sampling_units(
    counts: pl.LazyFrame, keys: Sequence[str], weights: WeightColumns
) -> pl.LazyFrame:
    """Prepare counts for a variance. Each combination must have exactly one row in its slice."""
    if weights == WEIGHTED:
        counts = add_expected_weight_sq(counts, keys)
    return counts.with_row_index(UNIT).cache()


def stack_arms(models: Sequence[pl.LazyFrame]) -> pl.LazyFrame:
    if len(models) == 1:
        return models[0]
    return pl.concat(model.with_columns(**{ARM: arm}) for arm, model in enumerate(models))
