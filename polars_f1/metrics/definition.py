"""What every metric definition declares, whatever kind of statistics it reads."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal

from polars_f1.metrics.ranges import PROPORTION, ValueRange

# Which values are better. None is for a metric such as the prevalence, which has no direction.
type Direction = Literal["higher", "lower", None]


@dataclass(frozen=True)
class MetricParameter:
    """A keyword argument of a metric. Every method and command that takes the metric takes it.

    Attributes
    ----------
    parse
        Validates the user's value, and returns what the metric's functions receive.
    default
        None if the parameter is required.
    """

    name: str
    description: str
    parse: Callable[[Any], Hashable]
    default: object = None


@dataclass(frozen=True, eq=False, kw_only=True)
class MetricDefinition:
    """`averages` are the suffixes of the name. With any, the bare name means `pos_label`."""

    direction: Direction = "higher"
    value_range: ValueRange = PROPORTION
    parameters: tuple[MetricParameter, ...] = ()
    averages: tuple[str, ...] = ()
    needs_truth: bool = True
