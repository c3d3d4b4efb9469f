"""The normal distribution, and Student's t by Wallace's transformation to the normal.

From 5 degrees of freedom up, the 95% quantile of t is accurate to about one part in a thousand.
"""

import math
from numbers import Real
from statistics import NormalDist

import polars as pl

from polars_f1.errors import InputError


def compute_critical_z(ci: float) -> float:
    if not (isinstance(ci, Real) and 0 < ci < 1):
        raise InputError(f"ci must be a level between 0 and 1, such as 0.95, not {ci!r}.")
    return NormalDist().inv_cdf((1 + ci) / 2)


def compute_upper_tail(z: pl.Expr) -> pl.Expr:
    """The probability that a standard normal variable exceeds `z`."""
    return (z / math.sqrt(2)).erfc() / 2


def convert_t_to_z(t: pl.Expr, degrees: pl.Expr) -> pl.Expr:
    """The z with the same tail probability as a non-negative `t`. Null `degrees` are infinite."""
    z = _get_wallace_factor(degrees) * (degrees * (t**2 / degrees).log1p()).sqrt()
    return pl.when(degrees.is_null()).then(t).otherwise(z)


def compute_critical_t(z: float, degrees: pl.Expr) -> pl.Expr:
    """The t with the same tail probability as `z`. Null `degrees` are infinite."""
    half_exponent = (z / _get_wallace_factor(degrees)) ** 2 / degrees / 2
    # 2 sinh(x/2) exp(x/2) is exp(x) - 1, without the cancellation for small x.
    return (degrees * 2 * half_exponent.sinh() * half_exponent.exp()).sqrt().fill_null(z)


def _get_wallace_factor(degrees: pl.Expr) -> pl.Expr:
    return (8 * degrees + 1) / (8 * degrees + 3)
