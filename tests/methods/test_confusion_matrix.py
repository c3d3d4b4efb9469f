"""`confusion_matrix` accounts for every input row."""

import polars as pl
from support.assertions import assert_frames_close


def test_normalization_includes_classes_outside_labels():
    log = pl.DataFrame({"y": list("aab"), "p": list("acb")})
    matrix = log.metrics.confusion_matrix("y", "p", labels=["a", "b"], normalize="true").collect()
    assert matrix["share"].to_list() == [1 / 2, 0, 0, 1]


def test_matrix_sums_to_the_row_count_and_is_valid_input():
    log = pl.DataFrame({"y": ["a", None, "b", None], "p": [None, "a", "b", None]})
    matrix = log.metrics.confusion_matrix("y", "p").collect()
    assert matrix["count"].sum() == 4
    assert_frames_close(
        matrix.metrics.report("y_true", "y_pred", count="count"), log.metrics.report("y", "p")
    )
