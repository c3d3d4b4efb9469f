"""A finding must be significant after the search for it, and large enough to matter."""

from statistics import NormalDist

import polars as pl

from polars_f1.inference.deviance import compute_deviance
from polars_f1.inference.distributions import compute_critical_z, compute_upper_tail

# The false alarm rate of each search. A report makes up to ten, so its own rate is at most 5%.
ALPHA = 0.005
# In a large log any difference is significant, so the errors must also grow by this factor.
MIN_ERROR_RATIO = 1.1


def is_significant(p_value: float | None, test_count: float = 1) -> bool:
    return p_value is not None and p_value * test_count < ALPHA


def is_notable(error_rate: float, other_error_rate: float) -> bool:
    lower, higher = sorted([error_rate, other_error_rate])
    return higher > lower and higher >= MIN_ERROR_RATIO * lower


def compute_critical_deviance(test_count: float) -> float:
    """The deviance above which one of `test_count` two-sided tests is significant."""
    return NormalDist().inv_cdf(ALPHA / test_count / 2) ** 2


def compute_effective_size(value: pl.Expr, low: pl.Expr, high: pl.Expr, ci: float) -> pl.Expr:
    """The sample size at which Wilson's interval of a proportion has these bounds."""
    bound = pl.when(value < 1).then(high).otherwise(low)
    size = compute_critical_z(ci) ** 2 * bound * (1 - bound) / (bound - value) ** 2
    return pl.when(size.is_finite()).then(size)


def is_below_overall(
    value: pl.Expr, effective_size: pl.Expr, overall: float | None, search_count: int = 1
) -> pl.Expr:
    """Whether each row's proportion is notably below `overall`, corrected for all the rows."""
    if overall is None or not 0 < overall < 1:
        return pl.lit(False)
    # Yates' continuity correction keeps one or two errors from being significant.
    corrected = pl.min_horizontal(value + 0.5 / effective_size, overall)
    deviance = compute_deviance(corrected, effective_size, pl.lit(overall))
    p_adjusted = compute_upper_tail(deviance.sqrt()) * effective_size.count() * search_count
    has_more_errors = 1 - value >= MIN_ERROR_RATIO * (1 - overall)
    return ((p_adjusted < ALPHA) & has_more_errors).fill_null(False)
