"""Text files as people save them give the clean file's counts, or a message with the cause."""

import csv
import gzip
import io
import re
from compression import zstd
from datetime import UTC, date, datetime

import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from support.assertions import assert_frames_close

from polars_f1 import InputError, count_files
from polars_f1.cli.main import main
from polars_f1.io.read_spec import JoinSpec, ReadSpec, TextOptions
from polars_f1.io.text_options import validate_text_options

CLEAN = "id,y,p,w\n1,café,café,0.5\n2,café,tea,1.25\n3,tea,,2\n4,,,1\n"
EXPECTED = pl.read_csv(CLEAN.encode()).metrics.counts("y", "p", weight="w").collect()
HEADER, ROWS = CLEAN.split("\n", 1)
CSV_VARIANTS = {
    "byte order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces around quotes": re.sub(r"[^,\n]+", r' "\g<0>" ', CLEAN),
    "quotes inside a cell": CLEAN.replace("\n2,", '\nthe "2" disk,'),
    "a cell like two rows": CLEAN.replace("\n4,", '\n"Hi, Sam, thanks, it works.\nBest",'),
    "a cell of two lines": CLEAN.replace("\n4,", '\n"4\nfour",'),
    "blank rows": f"\n\n{HEADER}\n\n,,,\n  \n{ROWS},,,\n\n",
    "titles": f"Report on y, p\ny,,,\nsep=,\n\n{CLEAN}",
    "upper case": f"{HEADER.upper()}\n{ROWS}",
    "trailing separators": f"{HEADER}\n{ROWS.replace(chr(10), ',' + chr(10))}",
    "unnamed and repeated columns": re.sub(r"(?m)^(\w+)", r"\1,\1,", CLEAN),
    "the header again": CLEAN.replace("\n3,", f"\n{HEADER}\n3,"),
}


@pytest.fixture
def count_text(tmp_path):
    def count_content(content, *columns, name="log.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return count_files(tmp_path, *columns or ("y", "p"), **options)

    return count_content


@pytest.mark.parametrize("text", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_file_format_variants(count_text, text):
    assert_frames_close(count_text(text, weight="w"), EXPECTED)
    count_text(zstd.compress(text.encode()), name="log.csv.zst")
    three_files = count_text(gzip.compress(text.encode()), name="log.csv.gz")
    assert three_files["confusion_count"].to_list() == [3] * 4


def test_compressed_files_are_decoded(count_text):
    compressed = zstd.compress("y,p\né,a\n".encode("cp1252"))
    assert count_text(compressed, name="log.csv.zst", encoding="cp1252").rows() == [("é", "a", 1)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_unsupported_encodings_are_reported(count_text, encoding):
    with pytest.raises(InputError, match=r"log\.csv: .*not UTF-8.*--encoding"):
        count_text(CLEAN.encode(encoding))
    assert_frames_close(count_text(CLEAN.encode(encoding), weight="w", encoding=encoding), EXPECTED)


def format_csv_column(values, header="y;p"):
    return "".join(f"{line}\n" for line in [header, *(f"{value};1" for value in values)])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "1.0", "+1", "1,0", "2.00"], [1, 2]),
        (["TRUE", "true", "False", "NA"], [False, True, None]),
        (["true", "1", "0.0"], [0, 1]),
        (["01", "1", "1.0"], ["01", "1"]),
        (["1", "NA", "NaN", "#N/A", ""], [1, None]),
        (["1.", "0.", "1"], [0, 1]),
        (["1.", "1", "x"], ["1", "x"]),
        (["1e5", "100000"], ["100000", "1e5"]),
        (["None", "NO"], ["NO", "None"]),
        (["NA", ""], [None]),
        (["0.5", "1e-05", "-inf", ".25", "1,234.5"], [-float("inf"), 1e-05, 0.25, 0.5, 1234.5]),
        (["0,5", "1,234", "1.234", "1.234.567"], [0.5, 1.234, 1234, 1234567]),
        ([str(2**53), str(2**53 + 1)], [2**53, 2**53 + 1]),
        ([str(2**53), f"{2**53 + 1}.0"], [str(2**53), str(2**53 + 1)]),
    ],
)
def test_a_column_is_typed_from_all_its_values(count_text, values, expected):
    actual = count_text(format_csv_column(values), "y")["y"].to_list()
    assert [(type(value), value) for value in actual] == [
        (type(value) if len({*map(type, expected)} & {int, float}) < 2 else float, value)
        for value in expected
    ]


def test_an_exponent_without_a_sign_is_a_number_where_one_is_needed(count_text):
    counts = count_text("y,p,w\n1,1,1e5\n1,1,2E3\n1,1,5.\n", weight="w")
    assert counts["confusion_weight"].to_list() == [102_005]


@pytest.mark.parametrize("separator", [None, " "])
def test_columns_aligned_with_spaces(count_text, separator):
    text = 'My log\n  y     p \n 10     1\n  0 "a b" \n\n10 10\n'
    assert count_text(text, separator=separator).rows() == [
        ("0", "a b", 1),
        ("10", "1", 1),
        ("10", "10", 1),
    ]
    with pytest.raises(InputError, match="line 3 has too few cells"):
        count_text("y p\n1 1\n  0\n1 0\n", separator=separator)


def test_spaces_in_headers_and_names_are_not_delimiters(count_text):
    with pytest.raises(InputError, match=r"no column 'p'\. The columns are 'y', 'guess'"):
        count_text("y against p\ny,guess\n1,1\n0,1\n")
    assert count_text("true y\nsea lion\nsea lion\n", "true y").rows() == [("sea lion", 2)]


def test_a_string_among_numbers_in_a_later_file(count_text):
    count_text(format_csv_column(["1.0"] * 200_000), name="a.csv")
    counts = count_text(format_csv_column(["x"]), name="b.csv")
    assert counts.rows() == [("1", "1", 200_000), ("x", "1", 1)]


@pytest.mark.parametrize("prepare", [None, lambda frame: frame.filter(pl.col("p") > 0)])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.1", "1.10", "2.0"], ["1.1", "1.10", "2.0"]),
        (["NA"], ["NA"]),
        (["2027-01-04", "2027/1/4", "4 Jan 2027", "January 4, 2027"], [date(2027, 1, 4)]),
        (["04.01.2027"], [date(2027, 1, 4)]),
        (["1/4/2027", "1/14/2027"], [date(2027, 1, 4), date(2027, 1, 14)]),
        (["13/01/2027 9:30", "2027-01-13T09:30:00"], [datetime(2027, 1, 13, 9, 30)]),
        (["2027-01-04T01:00+01:00", "2027-01-04 00:00:00 UTC"], [datetime(2027, 1, 4, tzinfo=UTC)]),
    ],
)
def test_keys(count_text, values, expected, prepare):
    assert (
        count_text(format_csv_column(values), "p", by="y", prepare=prepare)["y"].to_list()
        == expected
    )


@pytest.mark.parametrize(
    ("values", "message", "options", "expected"),
    [
        (["Cat", "cat", "cat"], "'cat' and 'Cat'.*--case", {"case": "fold"}, ["cat"]),
        (["Cat", "cat"], "letter case", {"case": "keep"}, ["Cat", "cat"]),
        (["cat", "#N/A"], "'#N/A'.*--null-value", {"null_values": "#N/A"}, ["cat", None]),
        (["1", "#DIV/0!"], "spreadsheet error", {"null_values": ["#DIV/0!"]}, [1, None]),
        (["1,234", "7"], "'1,234'.*--decimal", {"decimal": "."}, [7, 1234]),
        (["1.000"], "--decimal", {"decimal": ","}, [1000]),
        (["01/02/2027"], "--date-format", {"date_format": "%d/%m/%Y"}, [date(2027, 2, 1)]),
    ],
)
def test_ambiguity_errors_name_the_option(count_text, values, message, options, expected):
    with pytest.raises(InputError, match=message):
        count_text(format_csv_column(values), "p", by="y")
    assert count_text(format_csv_column(values), "p", by="y", **options)["y"].to_list() == expected


def test_letter_case_is_compared_across_the_label_columns(count_text):
    with pytest.raises(InputError, match="letter case"):
        count_text("y,p\nCAT,cat\n")
    assert count_text("y,p\nCAT,cat\n", case="fold").rows() == [("CAT", "CAT", 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("3,tea", "3,tea, green"), "line 4 has too many cells"),
        (CLEAN + "5,tea,tea,1\n" * 50_000 + "6,a,b,1,1\n", "line 50006 has too many cells"),
        (CLEAN + "5,te", "cut short"),
        (CLEAN + "Exported on Monday\n", "footer"),
        (CLEAN.replace("1.25", '"1.25'), "line 3 has a stray or unclosed quote"),
        (CLEAN.replace("id,", "y,"), r"line 2 has two values for 'y'.*'y \(column 2\)'\]\.$"),
        (CLEAN.replace("y,p", "truth,p"), "no column 'y'. The columns are 'id', 'truth'"),
        (CLEAN.replace("1.25", "heavy"), "log.csv: .*'w' must hold numbers, but holds 'heavy'"),
        ("\n", "empty"),
    ],
    ids=range(9),
)
def test_malformed_files(count_text, text, message):
    with pytest.raises(InputError, match=message):
        count_text(text, weight="w")


def test_json_lines(count_text):
    lines = ['{"y": 1, "p": ["a"]}'] * 500 + ["", '{"y": "x", "p": []}', '{"p": null, "y": 1.0}']
    array = "[\n" + ",\n".join(filter(None, lines)) + "\n]\n"
    saved = "\ufeff" + "\r\n".join(lines).replace("null", "NaN")
    for text in ("\n".join(lines), saved, array, "\n".join(lines).replace('"y"', '"Y"')):
        counts = count_text(text, name="log.jsonl")
        assert counts.rows() == [("1", ["a"], 500), ("1", None, 1), ("x", [], 1)]
    with pytest.raises(InputError, match=r"log\.jsonl: line 1, .* not JSON Lines"):
        count_text(array[:-3], name="log.jsonl")
    with pytest.raises(InputError, match="empty"):
        count_text("", name="log.jsonl")


FOUR_ROWS = [(0, 0, 1), (0, 1, 1), (1, 0, 1), (1, 1, 1)]


@pytest.mark.parametrize(
    ("text", "quoting"),
    [
        ('y,p,t\n1,1,"5\\" nail"\n0,0,a\n1,0,"7\\" nail"\n0,1,b\n', "spark"),
        ('t,u,y,p\n"5\\" disk","a 5\\" disk",1,1\n,,0,0\n"a\\\\",,1,0\n,,0,1\n', "spark"),
        ('y,p,t\n1,1,"say \\"hi"\n0,0,"a"\n1,0,"b\\" c"\n0,1,b\n', "spark"),
        ('t\ty\tp\n"Great film\t1\t1\nbad\t0\t0\nso so"\t1\t0\nz\t0\t1\n', "none"),
        ('t\ty\tp\n"Great" film\t1\t1\nbad\t0\t0\nso so\t1\t0\nz\t0\t1\n', "none"),
        ('t,y,p\n5" disk,1,1\nbad,0,0\n7" disk,1,0\nz,0,1\n', "none"),
    ],
    ids=range(6),
)
def test_unsupported_quoting_is_reported(count_text, text, quoting):
    with pytest.raises(InputError, match=f"--quoting.*{quoting}") as raised:
        count_text(text)
    assert raised.value.advice.option == "quoting"
    assert count_text(text, quoting=quoting).rows() == FOUR_ROWS


def test_long_cells_and_late_padding(count_text):
    assert (
        count_text(f"y,p,t\n1,1,{'x' * 140_000}\n0,0,a\n1,0,a\n0,1,{'x' * 70_000}\n").rows()
        == FOUR_ROWS
    )
    assert count_text("y,p\n1,1\n0,0\n1,0\n" + "\n" * 60 + '0, "1"\n').rows() == FOUR_ROWS


def write_with_csv_module(frame, **options):
    csv.writer(out := io.StringIO(newline=""), **options).writerows([frame.columns, *frame.rows()])
    return out.getvalue()


CSV_WRITERS = [
    write_with_csv_module,
    lambda frame: write_with_csv_module(frame, quoting=csv.QUOTE_ALL, delimiter=";"),
    lambda frame: pd.DataFrame(frame.to_dict(as_series=False)).to_csv(lineterminator="\r\n"),
    lambda frame: frame.write_csv(),
    lambda frame: frame.write_csv(separator="|", quote_style="non_numeric"),
]
FREE_TEXT = st.text("ay,;|\t \"'\\\n\r#", max_size=8)
TEXT_LABEL = st.none() | st.text('ab,;" \\\n', max_size=4).map(lambda text: f"<{text}>")


@given(
    st.lists(
        st.tuples(FREE_TEXT, TEXT_LABEL, st.integers(0, 9), FREE_TEXT, TEXT_LABEL), min_size=1
    ),
    st.sampled_from(CSV_WRITERS),
)
def test_library_written_tables_round_trip(tmp_path_factory, rows, writer):
    schema = dict.fromkeys("tynup", pl.String) | {"n": pl.Int64}
    frame, path = pl.DataFrame(rows, schema, orient="row"), tmp_path_factory.mktemp("any") / "a.csv"
    path.write_bytes(writer(frame).encode())
    assert count_files(path, "y", "p").rows() == frame.metrics.counts("y", "p").collect().rows()


def test_a_bare_na_is_missing_where_all_text_is_quoted_and_else_ambiguous(count_text):
    from_r = '"","y","p"\n"1","cat","cat"\n"2",NA,"cat"\n'
    assert count_text(from_r).rows() == [("cat", "cat", 1), (None, "cat", 1)]
    among_numbers = [(f"y,p\n1,1\n{word},1\n", word) for word in ("none", "-", "--", "?")]
    for text, word in [(from_r.replace('"', ""), "NA"), *among_numbers]:
        with pytest.raises(InputError, match="--null-value"):
            count_text(text)
        assert count_text(text, null_values=word)["y"].null_count() == 1
        assert word in count_text(text, null_values="")["y"]


def test_a_dash_among_scores_or_weights_may_be_zero_so_it_is_rejected(count_text, tmp_path):
    message = "must hold numbers, but holds '-'"
    with pytest.raises(InputError, match=message):
        count_text("y,p,s\n1,1,0.5\n0,0,-\n", weight="s")
    result = CliRunner().invoke(main, ["auc", str(tmp_path / "log.csv"), "y", "s"])
    assert message in result.stderr


def test_a_dash_among_text_is_a_label(count_text):
    assert count_text("y,p\n+,-\n-,-\n").rows() == [("+", "-", 1), ("-", "-", 1)]


@pytest.mark.parametrize(("zero", "one"), [("0", "1"), ("cat", "dog")])
def test_a_row_that_equals_the_header_may_be_data(count_text, zero, one):
    text = "0,1\n0,1\n0,1\n1,1\n0,0\n".replace("0", zero).replace("1", one)
    assert count_text(text, zero, one)["confusion_count"].to_list() == [1, 2, 1]


@pytest.mark.parametrize(
    "cell", ["['a', 'b']", "[]", "[1, 2]", "['a' 'b']", "{'a'}", "[a, b]", "{a,b}"]
)
def test_lists_saved_as_text_are_rejected(count_text, cell):
    with pytest.raises(InputError, match=r"lists saved as text.*Parquet"):
        count_text(f'y,p\n"{cell}",[UNK]\n')
    assert len(count_text('y,p\n"(0, 5]",[UNK]\n')) == 1


@pytest.mark.parametrize("pair", ["\u00e9,e\u0301", "\uff21,A"])
def test_one_label_in_two_unicode_forms(count_text, pair):
    with pytest.raises(InputError, match="--case"):
        count_text(f"y,p\n{pair}\n")
    assert len(set(count_text(f"y,p\n{pair}\n", case="fold").row(0)[:2])) == 1


def test_repeated_and_empty_names(count_text):
    assert count_text("y,s,s\n1,2,2\n", "y", "s").rows() == [(1, 2, 1)]
    assert count_text("y,s,s\n1,2,3\n", "y", "s (column 3)").rows() == [(1, 3, 1)]
    assert count_text('"",p,""\n1,2,3\n', "p").rows() == [(2, 1)]


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_no_header(count_text, separator):
    text = "EU B-ORG B-ORG\nrejects O O\n\nGerman B-MISC O\n".replace(" ", separator)
    with pytest.raises(InputError, match="--no-header"):
        count_text(text)
    counts = count_text(text, "column_2", "column_3", has_header=False)
    assert counts.rows() == [("B-MISC", "O", 1), ("B-ORG", "B-ORG", 1), ("O", "O", 1)]


def test_no_break_space_as_thousands_separator(count_text):
    assert (
        count_text("y;p;w\n1;1;1\u00a0020,17\n", weight="w")["confusion_weight"].item() == 1020.17
    )


def test_json_keeps_its_types(count_text):
    lines = '{"y": "1.0", "p": "NA", "m": 1}\n{"y": " 1", "p": "", "m": {"a": [1]}}\n'
    assert count_text(lines, name="a.json").rows() == [(" 1", "", 1), ("1.0", "NA", 1)]
    for gap in ("", "\n"):
        with pytest.raises(InputError, match="columns or one row"):
            count_text(f'{{{gap}"y": ["cat", "dog"],{gap}"p": ["dog", "cat"]{gap}}}', name="a.json")


def test_unbalanced_quotes_and_footers_are_rejected(count_text):
    with pytest.raises(InputError, match="line 2 has a stray or unclosed quote"):
        count_text('y,p,t\n1,1,"5" nail"\n0,0,a\n1,0,"7" nail"\n')
    with pytest.raises(InputError, match="footer"):
        count_text(gzip.compress(b"y,p\n1,1\n(1 row)\n"), name="a.csv.gz")


@pytest.mark.parametrize(
    ("rows", "accuracy", "support"),
    [
        ("1,True 0,False 0,timeout", 2 / 3, 3),
        ("1,1.000000 0,0.000000 0,timeout 1,1", 3 / 4, 4),
        ("1,1.0 0,0.0 0,timeout 1,0.5", 1 / 2, 4),
        ("2.0,2.0 2.0,2.0 1.5,x x,x", 3 / 4, 4),
        ("None,None EU,None", 1 / 2, 2),
        ("none,none none,1 1,1 2,2 3+,3+", 4 / 5, 5),
        ("none,none 1,3+", 1 / 2, 2),
    ],
)
def test_the_label_columns_are_typed_together(count_text, rows, accuracy, support):
    table = count_text("\n".join(["y,p", *rows.split()])).metrics.summary("y", "p").collect()
    assert table["accuracy", "support"].row(0) == (pytest.approx(accuracy), support)


def test_text_in_parquet_keeps_the_same_labels_in_csv_text(count_text, tmp_path):
    pl.DataFrame({"y": ["1"], "p": ["0"]}).write_parquet(tmp_path / "a.parquet")
    assert count_text("y,p\n1,0\n").rows() == [("1", "0", 2)]


def test_stored_counts_as_text(count_text):
    assert count_text("y,p,confusion_count\n'-neg,-neg,5\n").rows() == [("-neg", "-neg", 5)]
    with pytest.raises(InputError, match="2,000"):
        count_text('y,p,confusion_count\n1,1,"2,000"\n')


def test_date_format_does_not_affect_labels_or_weights(count_text):
    counts = count_text("y,p,t,w\n1,0,86400,2\n", by="t", weight="w", date_format="%s")
    assert counts.rows() == [(datetime(1970, 1, 2), 1, 0, 1, 2, 4)]


@pytest.mark.parametrize("value", ["Infinity", "-Infinity", "NaN"])
def test_non_finite_weights_are_rejected_in_csv_and_json(count_text, tmp_path, value):
    with pytest.raises(InputError, match="weight"):
        count_text(f"y,p,w\n1,1,1\n1,0,{value}\n", weight="w")
    (tmp_path / "log.csv").unlink()
    lines = f'{{"y": 1, "p": 1, "w": 1}}\n{{"y": 1, "p": 0, "w": {value}}}\n'
    with pytest.raises(InputError, match="weight"):
        count_text(lines, name="log.jsonl", weight="w")


def test_json_infinity_is_preserved_at_any_depth(count_text):
    lines = '{"s": Infinity, "n": {"a": [-Infinity, 0.5]}}\n{"s": 0.5, "n": null}\n'
    assert count_text(lines, "s", name="a.jsonl")["s"].to_list() == [0.5, float("inf")]
    first = pl.col("n").struct["a"].list.first()
    counts = count_text(lines, "m", name="a.jsonl", computed_columns={"m": first})
    assert counts["m"].to_list() == [-float("inf"), None]


@pytest.mark.parametrize(("lower", "title"), [('"cat"', '"Cat"'), ('["cat"]', '["Cat"]')])
def test_case_applies_to_json_labels(count_text, lower, title):
    lines = f'{{"y": {lower}, "p": {lower}}}\n{{"y": {lower}, "p": {title}}}\n'
    with pytest.raises(InputError, match="letter case"):
        count_text(lines, name="a.jsonl")
    assert count_text(lines, name="a.jsonl", case="fold")["confusion_count"].to_list() == [2]
    assert count_text(lines, name="a.jsonl", case="keep")["confusion_count"].to_list() == [1, 1]


def test_json_keys_are_normalized(count_text):
    keys = ["caf\u00e9", " caf\u00e9 ", "CAF\u00c9", "cafe\u0301"]
    lines = pl.DataFrame({"k": keys, "y": "#N/A"}).write_ndjson()
    counts = count_text(lines, "y", name="a.jsonl", by="k", case="fold")
    assert counts.rows() == [("caf\u00e9", "#N/A", 4)]


def test_case_fold_applies_to_partition_keys(tmp_path):
    for directory in ("a/k=no", "b/k=no", "c/k=NO"):
        (tmp_path / directory).mkdir(parents=True)
        pl.DataFrame({"y": [1]}).write_parquet(tmp_path / directory / "a.parquet")
    assert count_files(tmp_path, "y", by="k", case="fold").rows() == [("no", 1, 3)]


@pytest.mark.parametrize("option", ["count", "weight"])
@pytest.mark.parametrize("footer", ["Total,,10\n", ",Grand total,10\n,,\n", '"Sum:","",10'])
def test_total_row_is_rejected(count_text, option, footer):
    with pytest.raises(InputError, match=r"the last row, '.*,10', is a footer"):
        count_text(f"y,p,n\na,a,6\na,b,4\n{footer}", **{option: "n"})


@pytest.mark.parametrize(("prediction", "row_count"), [("Total", 10), (None, 3)])
def test_class_named_total_is_counted(count_text, prediction, row_count):
    text = f"y,p,n\na,a,6\na,b,4\nTotal,{prediction or ''},{row_count}\n"
    assert ("Total", prediction, row_count) in count_text(text, count="n").rows()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("v = '1.10'", ["a"]),
        ("v = '1.1' AND y <> 'c'", ["b"]),
        ("v IN ('1.10', '1.00')", ["a", "c"]),
        ("v LIKE '1.1%'", ["a", "b"]),
        ("v > 1.05", ["a", "b"]),
    ],
)
def test_numeric_text_has_the_dtype_that_sql_requires(count_text, where, expected):
    counts = count_text("y,v\na,1.10\nb,1.1\nc,1.00\n", "y", where=where)
    assert counts["y"].to_list() == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("separator", [",", " "])
def test_text_that_starts_with_a_zlib_header(count_text, encoding, separator):
    content = "x^2,y\nx^3,1\n".replace(",", separator).encode(encoding)
    assert count_text(content, "x^2", "y", encoding=encoding).rows() == [("x^3", 1, 1)]


def test_missing_nested_field_is_named(count_text):
    with pytest.raises(InputError, match=r"a\.jsonl: there is no nested field 'q'"):
        count_text('{"y": 1, "m": {"a": 1}}\n', name="a.jsonl", computed_columns={"p": "m.q"})


@pytest.mark.parametrize("preamble", ["# comment\n", "\n", "a,b;c\n"])
def test_late_header_is_reported(count_text, preamble):
    assert count_text(preamble * 49 + "y,p\n1,1\n").rows() == [(1, 1, 1)]
    with pytest.raises(InputError, match=r"line 61, but it must be within the first 50 lines"):
        count_text(preamble * 60 + "y,p\n1,1\n")


@pytest.mark.parametrize(
    ("option", "value", "accepted_formats"),
    [
        ("separator", ";", {"csv"}),
        ("has_header", False, {"csv"}),
        ("quoting", "none", {"csv"}),
        ("decimal", ",", {"csv"}),
        ("date_format", "%d/%m/%Y", {"csv"}),
        ("encoding", "cp1252", {"csv", "jsonl"}),
        ("case", "fold", {"csv", "jsonl"}),
    ],
)
def test_inapplicable_text_options_are_rejected(option, value, accepted_formats):
    spec = ReadSpec([], ["y"], text=TextOptions(**{option: value}, null_values=("NA",)))
    for name in accepted_formats:
        validate_text_options(spec, {name, "parquet"})
    for name in {"jsonl", "parquet", "arrow", "Delta", "Iceberg"} - accepted_formats:
        with pytest.raises(InputError, match=f"{option} applies only to .* input is {name}"):
            validate_text_options(spec, {name})


def test_date_format_and_case_apply_to_parsed_columns_of_any_format():
    text = TextOptions(date_format="%d/%m/%Y", case="fold")
    for fields in ({"times": ["t"]}, {"join": JoinSpec(["labels"], ["t"])}):
        validate_text_options(ReadSpec([], ["y"], text=text, **fields), {"parquet"}, ())
    spec = ReadSpec([], ["y"], by=["t"], text=text)
    validate_text_options(spec, {"parquet"}, {"t"})
    with pytest.raises(InputError, match="case applies only to"):
        validate_text_options(spec, {"parquet"}, {"region"})
