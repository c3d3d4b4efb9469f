"""Grouping sets and trailing windows, which `by` accepts in addition to plain keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from polars_f1.errors import InputError
from polars_f1.spec.durations import Duration, parse_duration
from polars_f1.spec.frame import IntoColumn
from polars_f1.spec.numeric_ranges import NumericRanges


@dataclass(frozen=True, eq=False)
class GroupingSets:
    keys: tuple[IntoColumn, ...]
    is_cube: bool


@dataclass(frozen=True, eq=False)
class TrailingWindow:
    time: IntoColumn
    every: Duration
    steps: int


type Key = IntoColumn | GroupingSets | TrailingWindow
type By = Key | Sequence[Key] | None


def rollup(*keys: IntoColumn) -> GroupingSets:
    """Slice by `keys`, with a subtotal at each level and a grand total, as in SQL.

    Parameters
    ----------
    *keys
        Names or expressions, from the coarsest to the finest.

    Returns
    -------
    GroupingSets
        The value to pass in `by`. The result then has a column `sliced_by`, which lists the
        active keys and so distinguishes a total from a null key.

    Examples
    --------
    >>> df = pl.DataFrame({"city": ["Oslo", None], "y": [1, 0], "y_hat": [1, 1]})
    >>> table = df.metrics.summary("y", "y_hat", by=polars_f1.rollup("city")).collect()
    >>> table.select("city", "sliced_by", "accuracy").rows()
    [('Oslo', 'city', 1.0), (None, 'city', 0.0), (None, '', 0.5)]
    """
    return GroupingSets(keys, is_cube=False)


def cube(*keys: IntoColumn) -> GroupingSets:
    """Slice by every subset of `keys`, as in SQL.

    Parameters
    ----------
    *keys
        Names or expressions.

    Returns
    -------
    GroupingSets
        The value to pass in `by`. The result then has a column `sliced_by`, as with `rollup`.

    Examples
    --------
    >>> df = pl.DataFrame({"city": ["Oslo"], "device": ["phone"], "y": [1], "y_hat": [1]})
    >>> table = df.metrics.summary("y", "y_hat", by=polars_f1.cube("city", "device")).collect()
    >>> table["sliced_by"].to_list()
    ['city,device', 'city', 'device', '']
    """
    return GroupingSets(keys, is_cube=True)


def trailing(
    time: IntoColumn, *, every: str | timedelta, period: str | timedelta
) -> TrailingWindow:
    """Slice by windows of length `period`, one ending at each time step.

    Parameters
    ----------
    time
        A Date or Datetime column, in any order. It is bucketed by `dt.truncate(every)`.
    every
        The length of a step, such as `"1d"`. A window is named by the start of its last step.
    period
        The length of a window, a whole multiple of `every`.

    Returns
    -------
    TrailingWindow
        The value to pass in `by`.

    Examples
    --------
    >>> from datetime import date
    >>> days = [date(2027, 1, 1), date(2027, 1, 2), date(2027, 1, 3)]
    >>> df = pl.DataFrame({"day": days, "y": [1, 1, 1], "y_hat": [0, 1, 1]})
    >>> two_days = polars_f1.trailing("day", every="1d", period="2d")
    >>> df.metrics.summary("y", "y_hat", by=two_days).collect()["accuracy"].to_list()
    [0.0, 0.5, 1.0]
    """
    step, window = parse_duration(every, "every"), parse_duration(period, "period")
    if step.is_in_months != window.is_in_months or window.length % step.length:
        raise InputError(
            f"The period {window.text!r} is not a whole multiple of the step {step.text!r}. "
            "Months vary in length, so use them in both ('3mo' with '1mo') or in neither."
        )
    return TrailingWindow(time, step, window.length // step.length)


type SearchKeys = IntoColumn | NumericRanges | Sequence[IntoColumn | NumericRanges]
