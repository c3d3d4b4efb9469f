"""The common representation of tags and spans: a list of type pairs for each row and model.

A pair holds the true and the predicted type of an entity with the same boundaries. The true type is
null for a spurious entity, and the predicted type for a missed one. The list is null if the truth
is null.
"""

import polars as pl

TRUE_TYPE, PREDICTED_TYPE = "y_true", "y_pred"


def get_pairs_column(arm: int) -> str:
    return f"pairs{arm}"


def get_has_prediction_column(arm: int) -> str:
    return f"has_prediction{arm}"


def build_type_pair(true_type: pl.Expr, predicted_type: pl.Expr) -> pl.Expr:
    return pl.struct(true_type.alias(TRUE_TYPE), predicted_type.alias(PREDICTED_TYPE))
