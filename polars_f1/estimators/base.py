"""What the evaluator needs of an estimator."""

from collections.abc import Sequence
from typing import Literal, Protocol

import polars as pl

from polars_f1.inference.estimate import EstimateTable
from polars_f1.metrics.sufficient_statistics import ClassFlag

# The totals of a slice that a method can ask for:
# - support: the weight of the labelled rows, or of the true entities;
# - labelled, unlabelled, unpredicted: numbers of rows;
# - averaged_support: the weight of the true labels of the classes in macro averages;
# - excluded: the number of true labels of the classes that `labels` leaves out;
# - excluded_classes: the number of listed classes that macro averages leave out.
type SliceTotal = Literal[
    "support",
    "labelled",
    "unlabelled",
    "unpredicted",
    "averaged_support",
    "excluded",
    "excluded_classes",
]
# The columns of a table of classes: whether a report shows the class, and its true weight.
IS_REPORTED, CLASS_SUPPORT = "is_reported", "class_support"


class Estimator(Protocol):
    """It aggregates the input once, for all the metrics of its kind in a call."""

    def tabulate_classes(self) -> pl.LazyFrame:
        """A sorted row for each slice and class, with `IS_REPORTED` and `CLASS_SUPPORT`.

        An estimator of labels also adds the value of each per-class metric, under its name.
        """

    def tabulate_slices(
        self,
        totals: Sequence[SliceTotal],
        classes: pl.LazyFrame | None = None,
        lists: Sequence[str] = (),
    ) -> pl.LazyFrame:
        """A sorted row for each slice and arm, with `totals`.

        `lists` are columns of `classes`, a table from `tabulate_classes`, to keep as lists. An
        estimator of labels also adds the value of each metric that is not per class.
        """

    def estimate(self, per_class: bool, class_flag: ClassFlag | None) -> EstimateTable:
        """The estimates of each arm, with a variance if there is an interval of one model.

        With `class_flag` they include their support, and cover only the classes that have it.
        """

    def estimate_differences(self, per_class: bool) -> EstimateTable:
        """The uncertainty of the difference between two models."""
