"""The total, mix, performance and unmatched effects of each slice, with their variances.

Write M(i, j) for the metric with the stratum weights of arm i and the prediction rates of arm j.
The performance effect is the mean over i of M(i, 1) - M(i, 0), and the mix effect is the mean over
j of M(1, j) - M(0, j). These are Shapley values, so they add up exactly for any metric, and for
accuracy they are Kitagawa's decomposition. The rest of the total is due to unmatched strata.
"""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from polars_f1.estimators.change.cells import (
    ARMS,
    MATCHED_WEIGHTS,
    SLICE,
    SLICE_WEIGHTS,
    STRATUM,
    STRATUM_WEIGHTS,
    arm,
    is_matched,
    select_own_arm,
    weight,
)
from polars_f1.estimators.change.populations import Population
from polars_f1.inference.distributions import compute_critical_t, compute_upper_tail, convert_t_to_z
from polars_f1.inference.variance import ClusterTerms, Variance, compute_cluster_variances
from polars_f1.metrics.constraints import ROUNDING_TOLERANCE
from polars_f1.metrics.sufficient_statistics import ARM, UNIT, WEIGHT_SQ

type Mixture = Mapping[Population, float]

ALL = [Population("all", index) for index in ARMS]
CORNERS = {(mix, rates): Population(f"mix{mix}", rates) for mix in ARMS for rates in ARMS}
# The effective size below which a stratum's own rows say nothing about its variance.
MIN_STRATUM_SIZE = 1.5


class Effect(NamedTuple):
    """The difference between two weighted sums of the values of populations."""

    before: Mixture
    after: Mixture


EFFECTS = {
    "total": Effect({ALL[0]: 1}, {ALL[1]: 1}),
    "mix": Effect(*({CORNERS[mix, rates]: 0.5 for rates in ARMS} for mix in ARMS)),
    "performance": Effect(*({CORNERS[mix, rates]: 0.5 for mix in ARMS} for rates in ARMS)),
    "unmatched": Effect(*({ALL[index]: 1, CORNERS[index, index]: -1} for index in ARMS)),
}


def compute_stratum_mean(values: pl.Expr, index: int) -> pl.Expr:
    """The mean of `values` over the rows that arm `index` has in the stratum, or 0 without any."""
    total = (values * weight * (arm == index)).sum().over(STRATUM)
    return pl.when(STRATUM_WEIGHTS[index] > 0).then(total / STRATUM_WEIGHTS[index]).otherwise(0.0)


def compute_residual(values: pl.Expr, means: list[pl.Expr]) -> pl.Expr:
    """The deviation of `values` from `means`, their stratum mean in each arm, without its bias.

    The usual factor n / (n - 1) on the variance would overcorrect by half, because the noise in
    the means also enters through the influence of the strata's shares.
    """
    size = select_own_arm([STRATUM_WEIGHTS[i] ** 2 / pl.col(f"stratum_square:{i}") for i in ARMS])
    pooled_mean = pl.sum_horizontal(
        means[i] * STRATUM_WEIGHTS[i] for i in ARMS
    ) / pl.sum_horizontal(STRATUM_WEIGHTS)
    corrected = (values - select_own_arm(means)) * ((size - 0.5) / (size - 1)).sqrt()
    return pl.when(size >= MIN_STRATUM_SIZE).then(corrected).otherwise(values - pooled_mean)


def build_interval(
    estimate: pl.Expr, variance: pl.Expr, degrees: pl.Expr, z: float
) -> list[pl.Expr]:
    margin = (compute_critical_t(z, degrees) * variance.sqrt()).fill_nan(None)
    return [(estimate - margin).alias("low"), (estimate + margin).alias("high")]


def compute_p_value(estimate: pl.Expr, variance: pl.Expr, degrees: pl.Expr) -> pl.Expr:
    statistic = (
        pl.when(estimate == 0).then(0 * variance).otherwise(estimate.abs() / variance.sqrt())
    )
    return (2 * compute_upper_tail(convert_t_to_z(statistic, degrees))).fill_nan(None)


def round_to_zero(estimate: pl.Expr) -> pl.Expr:
    return pl.when(estimate.abs() < ROUNDING_TOLERANCE).then(0.0).otherwise(estimate)


def estimate_effects(cells: pl.DataFrame, z: float) -> pl.DataFrame:
    """A row for each slice and each kind in `EFFECTS`.

    `ratio_variance` is the variance of the logarithm of `value / reference_value`.
    """
    cells = _add_influences(cells)
    influences = {}
    for kind, effect in EFFECTS.items():
        before, after = (_sum_mixture(each, "influence") for each in effect)
        if kind == "unmatched":  # The plain influences of matched cells cancel, as they must.
            before, after = (_sum_mixture(each, "plain_influence") for each in effect)
        influences[kind] = after - before
    before, after = (
        _sum_mixture(each, "influence") / _sum_mixture(each, "value")
        for each in EFFECTS["performance"]
    )
    influences["ratio"] = after - before
    table, variances = _sum_influences(cells, influences)

    has_matches = MATCHED_WEIGHTS[0] > 0
    total = ALL[1].value - ALL[0].value
    tables = []
    for kind, effect in EFFECTS.items():
        before, after = (_sum_mixture(each, "value") for each in effect)
        # Without a matched stratum the whole change is unmatched, and the rest has no interval.
        is_whole_change = kind in ("total", "unmatched")
        difference = pl.when(has_matches).then(after - before).otherwise(total * is_whole_change)
        estimate = round_to_zero(difference)
        variance = pl.when(has_matches | is_whole_change).then(variances[kind].variance)
        floor = pl.lit(0.0)
        if kind in ("total", "performance"):
            # One more error in each arm, so that rows without any error do not prove equality.
            # If no cluster has one, a whole cluster may.
            floor = pl.col("row_step_square")
            if UNIT in cells:
                floor = pl.when(variance < 1e-20).then("cluster_step_square").otherwise(floor)
        shares = [MATCHED_WEIGHTS[index] / SLICE_WEIGHTS[index] for index in ARMS]
        if kind in ("total", "unmatched"):
            shares = [pl.lit(1.0) if kind == "total" else 1 - share for share in shares]
        degrees = variances[kind].degrees_of_freedom.cast(pl.Float64)
        has_values = (has_matches | is_whole_change) & (kind != "unmatched")
        tables.append(
            table.select(
                SLICE,
                *build_interval(estimate, variance + floor, degrees, z),
                kind=pl.lit(kind),
                reference_share=shares[0].fill_nan(None),
                share=shares[1].fill_nan(None),
                reference_value=pl.when(has_values).then(before),
                value=pl.when(has_values).then(after),
                effect=estimate,
                p_value=compute_p_value(estimate, variance + floor, degrees),
                support=SLICE_WEIGHTS[1] * shares[1].fill_nan(0),
                ratio_variance=variances["ratio"].variance + floor / before / after,
                degrees=degrees,
            )
        )
    return pl.concat(tables)


def _sum_mixture(mixture: Mixture, name: str) -> pl.Expr:
    terms = [
        factor * pl.col(f"{name}:{each.family}:{each.arm}") for each, factor in mixture.items()
    ]
    return pl.sum_horizontal(terms, ignore_nulls=False)


def _add_influences(cells: pl.DataFrame) -> pl.DataFrame:
    """For each population, the influence on its value of one unit of weight in each cell."""
    populations = {f"{each.family}:{each.arm}": each for each in (*ALL, *CORNERS.values())}
    # Shared terms are stored as columns, so that each is evaluated once.
    cell_weights = {f"cell_weight:{name}": each.cell_weight for name, each in populations.items()}
    centers, influences = {}, {}
    for name, each in populations.items():
        cell_weight = pl.col(f"cell_weight:{name}")
        center = (each.gradient * cell_weight).sum() / cell_weight.sum()
        centers[f"center:{name}"] = center.over(SLICE)
        plain = pl.when(cell_weight > 0).then(each.gradient - pl.col(f"center:{name}"))
        influences[f"plain_influence:{name}"] = plain.otherwise(0.0)
        if each in ALL:
            influences[f"influence:{name}"] = plain.otherwise(0.0)
    means: dict[str, pl.Expr] = {}
    residuals, interactions = {}, []
    for (mix, rates), each in CORNERS.items():
        name = f"{each.family}:{each.arm}"
        means |= {f"mean:{name}:{i}": compute_stratum_mean(each.gradient, i) for i in ARMS}
        own_means = [pl.col(f"mean:{name}:{index}") for index in ARMS]
        residuals[f"residual:{name}"] = compute_residual(each.gradient, own_means)
        # The influence on the stratum's mean gradient in the arm that gives the rates.
        mean_influence = pl.col(f"residual:{name}") / STRATUM_WEIGHTS[rates] * (arm == rates)
        through_share = (own_means[rates] - pl.col(f"center:{name}")) * (arm == mix)
        through_rate = mean_influence * STRATUM_WEIGHTS[mix]
        influences[f"influence:{name}"] = (
            pl.when(is_matched).then(through_share + through_rate).otherwise(0.0)
        )
        interactions.append((mean_influence / 2) ** 2 * pl.col(f"stratum_square:{mix}"))
    influences["interaction_square"] = (
        pl.when(is_matched).then(pl.sum_horizontal(interactions)).otherwise(0.0)
    )
    return (
        cells.with_columns(**cell_weights, **means)
        .with_columns(**centers, **residuals)
        .with_columns(**influences)
        .drop(*cell_weights, *means, *residuals)
    )


def _sum_influences(
    cells: pl.DataFrame, influences: Mapping[str, pl.Expr]
) -> tuple[pl.DataFrame, dict[str, Variance]]:
    """A row for each slice with its totals, and how to read each variance from it."""

    def sum_step_squares(unit_square: pl.Expr) -> pl.Expr:
        unit_weights = [
            (unit_square * (arm == index)).sum() / SLICE_WEIGHTS[index].first() for index in ARMS
        ]
        scale = pl.sum_horizontal(MATCHED_WEIGHTS).first() / 2
        return pl.sum_horizontal(
            (pl.max("step") * unit_weights[i] * scale / MATCHED_WEIGHTS[i].first()).fill_nan(0) ** 2
            for i in ARMS
        )

    totals = [
        pl.col("^value:.*$", "^matched_weight:.*$", "^slice_weight:.*$").first(),
        sum_step_squares(pl.col(WEIGHT_SQ)).alias("row_step_square"),
    ]
    if UNIT not in cells:
        squares = {kind: (value**2 * pl.col(WEIGHT_SQ)).sum() for kind, value in influences.items()}
        # The product of the noise in a stratum's share and in its rate enters the variance of the
        # mix effect through both influences, and belongs there once. It dominates in sparse strata.
        interaction = (pl.col("interaction_square") * pl.col(WEIGHT_SQ)).sum()
        squares["mix"] = pl.max_horizontal(squares["mix"] - interaction, squares["mix"] / 2)
        table = cells.group_by(SLICE).agg(*totals, **squares)
        return table, {kind: Variance(pl.col(kind)) for kind in influences}
    cells = cells.with_columns(cluster_square=weight * weight.sum().over(SLICE, ARM, UNIT))
    totals.append(sum_step_squares(pl.col("cluster_square")).alias("cluster_step_square"))
    proportions = [(weight * (arm == index) / SLICE_WEIGHTS[index]).sum() for index in ARMS]
    clusters = cells.group_by(SLICE, UNIT).agg(
        proportion=pl.max_horizontal(proportions),
        **{kind: (value * weight).sum() for kind, value in influences.items()},
    )
    terms = [ClusterTerms(pl.col(kind), pl.col("proportion")) for kind in influences]
    variance_table, variances = compute_cluster_variances(clusters.lazy(), [SLICE], terms)
    table = cells.group_by(SLICE).agg(totals).join(variance_table.collect(), SLICE)
    return table, dict(zip(influences, variances, strict=True))
