"""A metric's value and gradient on reweighted populations of the same cells.

A population takes the weights of the matched strata from one arm, and the rates of the predictions
within each stratum from the same arm or the other.
"""

from typing import NamedTuple

import polars as pl

from polars_f1._polars import repeat_rows
from polars_f1.aggregation.class_sums import aggregate_class_sums, resolve_required_statistics
from polars_f1.aggregation.single_labels import (
    TO_TRUE_CLASS,
    compute_ordinal_distances,
    compute_outcome_indicators,
)
from polars_f1.aggregation.strata import PREDICTION, TRUTH
from polars_f1.estimators.change.cells import (
    ARMS,
    MATCHED_WEIGHTS,
    SLICE,
    STRATUM_WEIGHTS,
    arm,
    is_matched,
    select_own_arm,
    weight,
)
from polars_f1.estimators.labels.gradients import Linearization, add_gradients
from polars_f1.estimators.labels.influences import join_own_influences
from polars_f1.estimators.labels.scope import EstimateScope
from polars_f1.evaluation_spec import EvaluationSpec
from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.confusion_counts import read_counts
from polars_f1.metrics.metric import Metric
from polars_f1.metrics.sufficient_statistics import ARM, LABEL, ROWS, WEIGHT, WeightColumns
from polars_f1.metrics.totals import SharedTerms

FAMILY, GRADIENT = "family", "gradient"
# The nodes of two-point Gauss-Legendre quadrature on [0, 1].
PATH_NODES = (0.5 - 12**-0.5, 0.5 + 12**-0.5)


class Population(NamedTuple):
    """The class flags of a family are those of a comparison between its two arms.

    In the family "all", each arm has its own rows. In "mix0" and "mix1", the strata have the
    weights of that arm and the rates of `arm`. The arms of "path" are at `PATH_NODES` on the line
    from the shares and rates of arm 0 to those of arm 1.
    """

    family: str
    arm: int

    @property
    def value(self) -> pl.Expr:
        return pl.col(f"value:{self.family}:{self.arm}")

    @property
    def gradient(self) -> pl.Expr:
        """The change in `value` for each unit of weight in a cell, up to a constant."""
        return pl.col(f"{GRADIENT}:{self.family}:{self.arm}")

    @property
    def cell_weight(self) -> pl.Expr:
        if self.family == "all":
            return weight * (arm == self.arm)
        rate = weight / select_own_arm(STRATUM_WEIGHTS) * is_matched
        if self.family != "path":
            return STRATUM_WEIGHTS[int(self.family[-1])] * rate * (arm == self.arm)
        node = PATH_NODES[self.arm]
        shares = [STRATUM_WEIGHTS[index] / MATCHED_WEIGHTS[index] for index in ARMS]
        share = (1 - node) * shares[0] + node * shares[1]
        arm_factor = select_own_arm([pl.lit(1 - node), pl.lit(node)])
        return (MEAN_MATCHED_WEIGHT * share * rate * arm_factor).fill_nan(0)


MEAN_MATCHED_WEIGHT = (MATCHED_WEIGHTS[0] + MATCHED_WEIGHTS[1]) / 2
POPULATIONS = [
    Population(name, index) for name in ("all", "mix0", "mix1", "path") for index in ARMS
]


def add_population_columns(
    cells: pl.DataFrame, spec: EvaluationSpec, metric: Metric
) -> pl.DataFrame:
    """Add the `value` and the `gradient` of each of `POPULATIONS` to every cell."""
    pair_keys, population_keys = [SLICE, TRUTH, PREDICTION], [SLICE, FAMILY, ARM]
    pairs = (
        cells.lazy()
        .group_by(pair_keys)
        .agg(
            *(each.cell_weight.sum().alias(f"{WEIGHT}:{each}") for each in POPULATIONS),
            *((pl.col(ROWS) * (arm == index)).sum().alias(f"{ROWS}:{index}") for index in ARMS),
        )
        .collect()
    )
    stacked = pl.concat(
        pairs.select(
            *pair_keys,
            pl.lit(each.family).alias(FAMILY),
            pl.lit(each.arm, pl.Int32).alias(ARM),
            pl.col(f"{ROWS}:{each.arm}").alias(ROWS),
            pl.col(f"{WEIGHT}:{each}").alias(WEIGHT),
        )
        for each in POPULATIONS
    )
    contributions, class_sums = _aggregate_classes(stacked.lazy(), spec, metric)

    scope = EstimateScope(
        population_keys, WeightColumns(ROWS, WEIGHT, WEIGHT), False, False, False, False
    )
    terms = SharedTerms("total")
    value = metric.statistic.compute_value(terms.build_total(read_counts(WEIGHT)))
    values = scope.sum_terms(class_sums, terms.columns).select(*population_keys, value=value)

    linearization = Linearization(GRADIENT, metric.statistic, lambda _: read_counts(WEIGHT))
    gradients = add_gradients(class_sums, scope, [linearization])
    joined, (influence,) = join_own_influences(gradients, contributions, scope, [linearization])
    coefficients = pl.selectors.starts_with(linearization.get_column_name("coefficient:"))
    table = (
        joined.group_by(*population_keys, TRUTH, PREDICTION)
        .agg(
            influence.sum().alias(GRADIENT),
            step=pl.max_horizontal(0.0, coefficients.as_expr().abs()).max(),
        )
        .join(values, population_keys)
        .collect(engine="in-memory")
    )

    def select_population(name: str, each: Population) -> pl.Expr:
        is_population = (pl.col(FAMILY) == each.family) & (arm == each.arm)
        return pl.col(name).filter(is_population).first().alias(f"{name}:{each.family}:{each.arm}")

    columns = [
        select_population(name, each) for name in ("value", GRADIENT) for each in POPULATIONS
    ]
    # The largest effect that one more error can have, for each unit of its weight.
    step = pl.col("step").filter(pl.col(FAMILY) == "path").mean()
    return cells.join(table.group_by(pair_keys).agg(*columns, step), pair_keys, nulls_equal=True)


def _aggregate_classes(
    pairs: pl.LazyFrame, spec: EvaluationSpec, metric: Metric
) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """The contributions of the label pairs, and their class sums."""
    inputs = metric.statistic.inputs
    statistics = resolve_required_statistics(inputs, spec.label_spec)
    columns = pl.col(TRUTH), pl.col(PREDICTION), pl.col(TO_TRUE_CLASS.name)
    label, indicators = compute_outcome_indicators(*columns)
    indicators |= compute_ordinal_distances(*columns, spec.label_spec, statistics)
    contributions = repeat_rows(pairs, TO_TRUE_CLASS).with_columns(
        label.alias(LABEL),
        *(indicators[each].alias(each.name) for each in statistics if each in indicators),
    )
    class_sums = aggregate_class_sums(
        contributions,
        statistics,
        (ROWS, WEIGHT),
        spec.label_spec,
        [SLICE, FAMILY],
        spec.resolve_positive_class().label if metric.average == "positive" else None,
        has_arms=True,
        averages_true_classes=True,
        has_selection_rate=sums.SELECTED in inputs,
    )
    return contributions, class_sums.collect().lazy()
