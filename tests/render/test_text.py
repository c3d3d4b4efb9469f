"""The report and the matrix as text."""

import polars as pl
import pytest
from sklearn.metrics import classification_report
from support.logs import generate_random_log

from polars_f1 import InputError, format_matrix, format_report, rollup


def split_words(text):
    return [line.split() for line in text.splitlines() if line]


def format_matrix_words(y, p, top=20, **options):
    matrix = pl.DataFrame({"y": y, "p": p}).metrics.confusion_matrix("y", "p", **options)
    return split_words(format_matrix(matrix, top))


@pytest.mark.parametrize("digits", [2, 4])
@pytest.mark.parametrize("labels", [None, [2, 0]])
def test_report_text_equals_classification_report(digits, labels):
    log = generate_random_log(500)
    expected = classification_report(log["y"], log["p"], digits=digits, labels=labels)
    assert format_report(log.metrics.report("y", "p", labels=labels), digits) == expected


def test_missing_values_and_undefined_rates_show():
    log = pl.DataFrame({"y": ["a", "a", "b", None], "p": ["a", None, "a", "a"]})
    assert split_words(format_report(log.metrics.report("y", "p")))[2:] == [
        ["b", "-", "0.00", "0.00", "1"],
        ["accuracy", "0.33", "3"],
        ["macro", "avg", "0.25", "0.25", "0.25", "3"],
        ["weighted", "avg", "0.33", "0.33", "0.33", "3"],
        ["unlabelled", "1"],
        ["unpredicted", "1"],
    ]


def test_label_sets_have_no_accuracy_line():
    log = pl.DataFrame({"y": [["a", "b"]], "p": [["a", "c"]]})
    text = format_report(log.metrics.report("y", "p"))
    assert ("accuracy" in text, "micro avg" in text, "samples avg" in text) == (False, True, True)


def test_slice_headings_distinguish_totals_from_null_keys(two_class_log):
    log = two_class_log.with_columns(seg=pl.Series(["null", None] * 2))
    text = format_report(
        log.metrics.report("y", "p", by=rollup("seg"), metrics=["tp", "f1"], ci=0.9)
    )
    assert [line for line in split_words(text) if len(line) == 1] == [
        ["seg='null'"],
        ["seg=null"],
        ["all"],
    ]


def test_control_characters_are_escaped_and_columns_aligned():
    labels = ["\x1b[31mred\n", "猫猫猫", "\u202eevil"]
    log = pl.DataFrame({"y": labels, "p": labels}).metrics
    for text in format_report(log.report("y", "p")), format_matrix(log.confusion_matrix("y", "p")):
        assert r"\x1b[31mred\n" in text
        assert text.replace("\n", "").isprintable()
        assert len({len(line) + line.count("猫") for line in text.splitlines() if line}) == 1


def test_the_matrix_keeps_the_order_of_its_table():
    assert format_matrix_words([10, 9, 9], [9, 1, None]) == [
        ["true", "\\", "predicted", "1", "9", "10", "unpredicted"],
        ["1", "0", "0", "0", "0"],
        ["9", "1", "0", "0", "1"],
        ["10", "0", "1", "0", "0"],
    ]
    assert format_matrix_words([1, 2], [1, 2], labels=[2, 3, 1])[0][3:] == ["2", "3", "1"]


def test_grouped_classes_keep_counts_and_omit_proportions():
    y, p = ["other", "other", "other", "a", "b"], ["other", "other", "a", "b", "other"]
    assert format_matrix_words(y, p, top=1)[1:] == [["other", "2", "1"], ["(other)", "1", "1"]]
    proportions = format_matrix_words(y, p, top=1, normalize="true")
    assert proportions[1:] == [["other", "0.67", "n=1"], ["(other)", "n=1", "n=1"]]


def test_empty_and_invalid_tables(two_class_log):
    empty = two_class_log.clear().metrics
    assert "macro avg" in format_report(empty.report("y", "p"))
    assert format_matrix(empty.confusion_matrix("y", "p")) == "true \\ predicted\n"
    with pytest.raises(InputError, match=r"not a table from \.metrics\.report"):
        format_report(two_class_log)


@pytest.mark.parametrize("correct_count", [0, 3])
def test_equal_fp_and_fn_give_no_accuracy_line(correct_count):
    log = pl.DataFrame({"y": [1, 0, 0] + [1] * correct_count, "p": [0, 1, 0] + [1] * correct_count})
    assert "accuracy" not in format_report(log.metrics.report("y", "p", labels=[1]))


def test_a_label_subset_gives_no_accuracy_line():
    report = pl.DataFrame({"y": [*"abcc"], "p": [*"acbd"]}).metrics.report("y", "p", labels=["a"])
    for table in (report, report.collect(), report.cast({"kind": pl.String})):
        assert split_words(format_report(table))[2][:2] == ["micro", "avg"]


def test_weights_and_missing_predictions_keep_the_accuracy_line():
    log = pl.DataFrame({"y": [*"aab"], "p": ["a", None, "b"], "w": [1, 5, 2]})
    assert ["accuracy", "0.38", "8"] in split_words(
        format_report(log.metrics.report("y", "p", weight="w"))
    )


def test_an_edited_report_keeps_its_slices():
    report = generate_random_log(100).metrics.report("y", "p", by="seg").collect()
    text = format_report(report.sort("f1").with_columns(model=pl.lit("a")))
    assert sorted(split_words(text)) == sorted(split_words(format_report(report)))
