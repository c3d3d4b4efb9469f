"""Whether reweighted labels determine a metric, given the rows that no label stands for.

After reweighting, only those rows are unlabelled and have a weight.
"""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from polars_f1.metrics import sufficient_statistics as sums
from polars_f1.metrics.averaging import Statistic, Total, restrict_to
from polars_f1.metrics.confusion_counts import ConfusionCounts
from polars_f1.metrics.dual import DualExpr
from polars_f1.metrics.sufficient_statistics import ROWS, ClassFlag, SufficientStatistic

SLICE_UNLABELLED = SufficientStatistic("slice_unlabelled", whole=(sums.UNLABELLED,))
# Rows without a label are sizeable from this share, or if the overall rate would have given them
# this many labels. Fewer are left out of the estimate.
MIN_SIZEABLE_SHARE, MIN_EXPECTED_LABELS = 0.05, 5


def is_sizeable(share: pl.Expr, label_count: pl.Expr) -> pl.Expr:
    return (share >= MIN_SIZEABLE_SHARE) | (share * label_count >= MIN_EXPECTED_LABELS)


def require_identification(statistic: Statistic, average: str | None) -> Statistic:
    """`statistic`, but null where it depends on a sizeable stratum without a label."""
    if not statistic.needs_truth:
        return statistic
    is_about_one_class = average in ("positive", "each")
    # Precision reads only the rows that were predicted as its class.
    reads_other_predictions = not is_about_one_class or not {sums.TP, sums.FP}.issuperset(
        statistic.variables
    )
    flag = ClassFlag.POSITIVE if average == "positive" else None

    def is_identified(total: Total) -> pl.Expr:
        def sum_values(read: Callable[[ConfusionCounts], DualExpr]) -> pl.Expr:
            return total(read).value

        is_known = pl.lit(True)
        if is_about_one_class:
            selected = sum_values(restrict_to(flag, lambda c: c.read(sums.SELECTED)))
            represented = sum_values(restrict_to(flag, lambda c: c.predicted_positives))
            is_known = represented >= (1 - MIN_SIZEABLE_SHARE) * selected
        if reads_other_predictions:
            # Each class repeats the totals of its slice.
            unrepresented = sum_values(lambda c: c.read(SLICE_UNLABELLED))
            labelled = sum_values(lambda c: c.read(sums.SLICE_LABELLED))
            label_count = sum_values(lambda _: DualExpr(sums.SLICE_LABELLED.read(ROWS)))
            class_count = sum_values(lambda _: DualExpr(sums.SLICE_LABELLED.read(ROWS) * 0 + 1))
            share = unrepresented / (unrepresented + labelled)
            is_known &= ~is_sizeable(share, label_count / class_count)
        return is_known

    return replace(statistic, is_identified=is_identified)
