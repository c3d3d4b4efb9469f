"""The table of class sums, from which every metric of labels is computed.

It has one row for each slice, arm and class, with these columns:

- the keys of the slice, and `ARM` where two models or two groups are compared;
- `LABEL`, the class. It is null on the row that stands for "no class";
- a Float64 column for each `SufficientStatistic` and each of the `WeightColumns`, such as
  `tp_rows` and `tp_weight`;
- a Boolean column for each `ClassFlag`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import polars as pl

LABEL = "label"
# The comparison arm: 0 for the baseline or the reference, and 1 for what is compared with it.
ARM = "arm"
# The sampling unit: table rows that share it come from the same input rows, or the same cluster.
UNIT = "unit"
# With reweighted labels, the stratum whose rows a labelled row stands for.
SAMPLING_STRATUM = "sampling_stratum"
ROWS, WEIGHT, WEIGHT_SQ = "rows", "weight", "weight_sq"


class WeightColumns(NamedTuple):
    """The columns that hold a row count, the sum of weights and the sum of squared weights."""

    rows: str
    weight: str
    weight_sq: str

    @property
    def distinct(self) -> list[str]:
        return list(dict.fromkeys(self))


WEIGHTED = WeightColumns(ROWS, WEIGHT, WEIGHT_SQ)
# Where every weight is 1, the three sums are equal and one column holds them all.
UNWEIGHTED = WeightColumns(ROWS, ROWS, ROWS)


@dataclass(frozen=True)
class SufficientStatistic:
    """A per-class sum over the rows of the input.

    Most rows are true negatives of most classes, and adding to all of those would be slow. Such a
    statistic is a complement: the slice's total of `whole`, minus the class's own `parts`.
    """

    name: str
    whole: tuple[SufficientStatistic, ...] = ()
    parts: tuple[SufficientStatistic, ...] = ()

    @property
    def is_direct(self) -> bool:
        """Whether rows contribute to it, as opposed to its being derived from other sums."""
        return not self.whole

    def get_column_name(self, weight_column: str) -> str:
        return f"{self.name}_{weight_column}"

    def read(self, weight_column: str) -> pl.Expr:
        return pl.col(self.get_column_name(weight_column))


@dataclass(frozen=True)
class RowScore(SufficientStatistic):
    """The sum of a score of each row's label set, or with `is_shortfall` of 1 minus that score.

    `formula` takes the row's `ConfusionCounts`. Without one, the score is the exact match.
    `fill_value` replaces an undefined score, and NaN excludes the row.
    """

    formula: Callable[[Any], Any] | None = None
    fill_value: float = 0.0
    is_shortfall: bool = False

    @property
    def opposite(self) -> RowScore:
        stem = self.name.removesuffix("_shortfall")
        name = stem if self.is_shortfall else f"{stem}_shortfall"
        return replace(self, name=name, is_shortfall=not self.is_shortfall)


# A row adds to these only once, so only their totals over the classes are meaningful.
LABELLED, UNLABELLED = SufficientStatistic("labelled"), SufficientStatistic("unlabelled")
PREDICTED, UNPREDICTED = SufficientStatistic("predicted"), SufficientStatistic("unpredicted")
LABELLED_UNPREDICTED = SufficientStatistic("labelled_unpredicted")
SLICE_LABELLED = SufficientStatistic("slice_labelled", whole=(LABELLED,))

# The confusion counts of the class against the rest.
TP, FP, FN = SufficientStatistic("tp"), SufficientStatistic("fp"), SufficientStatistic("fn")
UNKNOWN = SufficientStatistic("unknown")  # Labelled rows whose indicator of this class is null.
TN = SufficientStatistic("tn", whole=(LABELLED,), parts=(TP, FP, FN, UNKNOWN))
OUTCOMES = {"tp": TP, "fp": FP, "fn": FN, "tn": TN}

# The rows that were predicted as the class, and the others, with or without a true label.
SELECTED = SufficientStatistic("selected")
UNSELECTED = SufficientStatistic("unselected", whole=(LABELLED, UNLABELLED), parts=(SELECTED,))

_ADJACENT_STATISTICS = {
    TP: (FN, FP),
    FN: (TP, TN),
    FP: (TN, TP),
    TN: (FP, FN),
    SELECTED: (UNSELECTED,),
    UNSELECTED: (SELECTED,),
    PREDICTED: (UNPREDICTED,),
    UNPREDICTED: (PREDICTED,),
    LABELLED: (),
    UNLABELLED: (),
}


def get_adjacent_statistics(statistic: SufficientStatistic) -> tuple[SufficientStatistic, ...]:
    """What a row of `statistic` would add to with another prediction, then with another truth."""
    if isinstance(statistic, RowScore):
        return (statistic.opposite,)
    # Any other statistic, such as a distance, grows only when a correct row becomes an error.
    return _ADJACENT_STATISTICS.get(statistic, (TN,))


class ClassFlag(StrEnum):
    """A property of a class in a slice. Both arms of a comparison have the same flags."""

    SEEN = "is_seen"  # It occurs in a labelled row, or a mapping names it.
    LISTED = "is_listed"  # It gets a row in a report.
    AVERAGED = "is_averaged"  # It is included in macro averages.
    SELECTABLE = "is_selectable"  # It is listed, or is predicted for unlabelled rows.
    POSITIVE = "is_positive"
    NO_CLASS = "is_no_class"
