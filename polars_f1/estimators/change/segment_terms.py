"""What each cell adds to the effects of a segment that contains it, and to their variances.

A segment's effects use the metric's mean gradient on the line between the arms. With it, the
performance effect is the sum over strata of the mean share times the change in the mean gradient.
The mix effect is the sum of the change in the share times the stratum's deviation from the slice.

The influence of a sampling unit on an effect is its own term, if it is in the segment, minus a
linear combination of `BASIS`, which accounts for shares and deviations being relative to the slice.
"""

import polars as pl

from polars_f1.aggregation.strata import PREDICTION, TRUTH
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
from polars_f1.estimators.change.effects import compute_residual, compute_stratum_mean
from polars_f1.estimators.change.populations import MEAN_MATCHED_WEIGHT, Population
from polars_f1.metrics.sufficient_statistics import UNIT, WEIGHT_SQ

KINDS = ("performance", "mix")
# A unit's share of arm 0 and of arm 1, and its influence on the mean gradient of the slice.
BASIS = ("basis:0", "basis:1", "basis:mean")


def compute_segment_terms(cells: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Add the terms to `cells`, and return their names. Each is summed over a segment."""
    nodes = [Population("path", index).gradient for index in ARMS]
    gradient = pl.col("path_gradient")
    means = [pl.col(f"path_mean:{index}") for index in ARMS]
    shares = [STRATUM_WEIGHTS[index] / MATCHED_WEIGHTS[index] for index in ARMS]
    mean_share, mean_gradient = (shares[0] + shares[1]) / 2, (means[0] + means[1]) / 2
    stratum_weight, matched_weight = map(select_own_arm, (STRATUM_WEIGHTS, MATCHED_WEIGHTS))
    pooled_weight = pl.sum_horizontal(STRATUM_WEIGHTS)
    pooled_mean = pl.sum_horizontal(means[i] * STRATUM_WEIGHTS[i] for i in ARMS) / pooled_weight
    slice_mean = _mask_unmatched(mean_gradient * weight / matched_weight / 2).sum().over(SLICE)
    cells = (
        cells.with_columns(path_gradient=(nodes[0] + nodes[1]) / 2 * MEAN_MATCHED_WEIGHT)
        .with_columns(**{f"path_mean:{i}": compute_stratum_mean(gradient, i) for i in ARMS})
        .with_columns(
            deviation=mean_gradient - slice_mean,
            residual=compute_residual(gradient, means),
            pooled_variance=(weight * (gradient - pooled_mean) ** 2).sum().over(STRATUM)
            / pooled_weight,
            inverse_size=_mask_unmatched(pl.col(WEIGHT_SQ) / matched_weight**2).sum().over(SLICE),
        )
    )

    sign, deviation, residual = 2 * arm - 1, pl.col("deviation"), pl.col("residual")
    share = weight / matched_weight
    # Terms of a cluster are summed before they are squared, and those of single rows afterwards.
    scale = weight if UNIT in cells else pl.col(WEIGHT_SQ).sqrt()
    through_share = {"performance": (means[1] - means[0]) / 2, "mix": sign * deviation}
    through_rate = {"performance": sign * mean_share, "mix": (shares[1] - shares[0]) / 2}
    terms = {
        "effect:performance": sign * mean_share * weight / stratum_weight * gradient,
        "effect:mix": sign * deviation * share,
        # The variances under the hypothesis of no change, for independent rows.
        "null_variance:performance": pl.col(WEIGHT_SQ)
        * (mean_share / stratum_weight) ** 2
        * pl.col("pooled_variance"),
        "null_variance:mix": deviation**2
        * pl.col("inverse_size")
        * weight
        / (2 * MEAN_MATCHED_WEIGHT),
        "coefficient:performance:2": pl.lit(0.0),
        "coefficient:mix:2": sign * share,
        BASIS[2]: scale * (deviation / matched_weight + mean_share * residual / stratum_weight) / 2,
    }
    for index in ARMS:
        terms[BASIS[index]] = scale / matched_weight * (arm == index)
    for kind in KINDS:
        own = through_share[kind] / matched_weight + through_rate[kind] * residual / stratum_weight
        terms[f"own:{kind}"] = scale * own
        for index in ARMS:
            terms[f"coefficient:{kind}:{index}"] = through_share[kind] * share * (arm == index)
    terms = {name: _mask_unmatched(term) for name, term in terms.items()}
    is_correct = pl.col(TRUTH).eq_missing(pl.col(PREDICTION))
    step = pl.col("step") * MEAN_MATCHED_WEIGHT / matched_weight * pl.col(WEIGHT_SQ) / weight
    for index in ARMS:
        own_weight = weight * (arm == index)
        terms[f"weight:{index}"] = own_weight
        terms[f"share:{index}"] = own_weight / SLICE_WEIGHTS[index]
        terms[f"labelled:{index}"] = own_weight * pl.col(TRUTH).is_not_null()
        terms[f"correct:{index}"] = own_weight * (pl.col(TRUTH).is_not_null() & is_correct)
        terms[f"step_square:{index}"] = _mask_unmatched(own_weight * step**2)
    return cells.with_columns(**terms), list(terms)


def list_products() -> dict[str, pl.Expr]:
    """The products of a unit's own terms with themselves and with `BASIS`."""
    return {
        f"product:{kind}:{name}": pl.col(f"own:{kind}") * pl.col(name)
        for kind in KINDS
        for name in (f"own:{kind}", *BASIS)
    }


def list_basis_products() -> dict[str, pl.Expr]:
    return {
        f"{first}*{second}": pl.col(first) * pl.col(second) for first in BASIS for second in BASIS
    }


def compute_variance(kind: str) -> pl.Expr:
    """The sum of the squared influences, from the sums of both kinds of products."""
    coefficients = {name: pl.col(f"coefficient:{kind}:{index}") for index, name in enumerate(BASIS)}
    terms = [pl.col(f"product:{kind}:own:{kind}")]
    for first, coefficient in coefficients.items():
        terms.append(-2 * coefficient * pl.col(f"product:{kind}:{first}"))
        terms += [
            coefficient * other * pl.col(f"{first}*{second}")
            for second, other in coefficients.items()
        ]
    return pl.sum_horizontal(terms).clip(lower_bound=0)


def _mask_unmatched(term: pl.Expr) -> pl.Expr:
    return pl.when(is_matched).then(term).otherwise(0.0)
