"""The influences on a one-vs-one average that weights each pair by its classes' sizes."""

from collections.abc import Sequence

import polars as pl

from polars_f1.aggregation.rankings import CLASS_SCALE
from polars_f1.aggregation.score_rows import IS_POSITIVE, TRUE_CLASS_INDEX
from polars_f1.estimators.influences import INFLUENCE
from polars_f1.metrics.sufficient_statistics import WEIGHT

# The value of a class's ranking minus the average, divided by the total weight of all pairs.
RANKING_EFFECT = "ranking_effect"


def compute_weighted_pair_influences(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Convert influences per unit of scaled weight to those per unit of a row's own weight.

    `keys` identify the ranking of one class. A row changes the value of each pair that has its
    class, and also increases the weight of those pairs.
    """
    influence, weight, scale = pl.col(INFLUENCE), pl.col(WEIGHT), pl.col(CLASS_SCALE)
    row_share, class_mean = pl.col("row_share"), pl.col("class_mean")
    class_keys, is_positive = [*keys, TRUE_CLASS_INDEX], pl.col(IS_POSITIVE)
    table = table.with_columns(row_share=weight / weight.sum().over(class_keys))
    table = table.with_columns(class_mean=(influence * row_share).sum().over(class_keys))
    pair_effect = class_mean + pl.col(RANKING_EFFECT)
    # A negative is in one pair of this ranking, and a positive is in all of them.
    all_pairs_effect = (pair_effect * row_share * ~is_positive).sum().over(keys)
    weight_effect = pl.when(is_positive).then(all_pairs_effect).otherwise(pair_effect)
    return table.with_columns((influence - class_mean) * scale + weight_effect, weight / scale)
