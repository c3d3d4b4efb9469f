"""Entities on the command line and in count_files."""

import io

import polars as pl
import pytest
from click.testing import CliRunner

from polars_f1 import count_files, entities
from polars_f1.cli.main import main
from polars_f1.io.formats.conll import scan_conll
from polars_f1.io.formats.delimited import ROW_NUMBER
from polars_f1.io.read_spec import ReadSpec

TEXT = """-DOCSTART- -X- O O

Ada en B-PER B-PER
" en I-PER I-PER
, en O B-LOC

# de I-PER B-LOC
NA de O O


Oslo en B-LOC B-LOC"""
EXPECTED = [("LOC", 1, 2, 0), ("PER", 1, 0, 1)]
COLUMNS = "column_3 column_4"


def run_command(line, **options):
    return CliRunner().invoke(main, line, **options)


def parse_class_counts(result):
    assert result.exit_code == 0, result.output
    table = pl.read_csv(io.StringIO(result.stdout)).filter(kind="class")
    return table.select("label", "tp", "fp", "fn").rows()


def run_report(source, columns=COLUMNS, more="", **options):
    return run_command(
        f"report {source} {columns} --entities --metric tp,fp,fn --format csv {more}", **options
    )


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.conll").write_text(TEXT)


@pytest.mark.parametrize(
    ("text", "columns", "options"),
    [
        (TEXT, COLUMNS, ""),
        (TEXT, COLUMNS, "--no-header"),
        (TEXT.replace(" ", "\t"), COLUMNS, ""),
        (TEXT.replace(" ", "  ").replace("\n", " \r\n"), COLUMNS, ""),
        ("\ufeff" + TEXT + "\n\n", COLUMNS, ""),
        (TEXT.replace("Ada", "A\u00a0da"), COLUMNS, ""),
        (TEXT.replace(" ", "\t").replace("Ada", "A da"), COLUMNS, "--separator tab"),
        ("word lang gold guess\n" + TEXT, "gold guess", ""),
        (TEXT.replace("Ada", "# sent_id = 1 of 3\nAda"), COLUMNS, ""),
        (TEXT.replace(" ", ";").replace("\n\n", "\n;;;\n"), COLUMNS, "--separator ';'"),
    ],
)
def test_file_format_variants(tmp_path, text, columns, options):
    (tmp_path / "b.txt").write_bytes(text.encode())
    assert parse_class_counts(run_report("b.txt", columns, options)) == EXPECTED


def test_standard_input_a_cache_and_stored_counts():
    assert parse_class_counts(run_report("-", more="--input-format conll", input=TEXT)) == EXPECTED
    for _ in range(2):
        assert parse_class_counts(run_report("a.conll", more="--cache kept")) == EXPECTED
    assert run_command(f"counts a.conll {COLUMNS} --entities --output c.parquet").exit_code == 0
    assert parse_class_counts(run_report("c.parquet")) == EXPECTED


def test_a_key_has_one_value_for_a_sentence():
    by_language = [("LOC", 0, 1, 0), ("PER", 0, 0, 1), ("LOC", 1, 1, 0), ("PER", 1, 0, 0)]
    assert parse_class_counts(run_report("a.conll", more="--by column_2")) == by_language
    assert "'column_1' needs one value" in run_report("a.conll", more="--by column_1").stderr
    assert (
        parse_class_counts(run_report("a.conll", more="--where \"column_2 = 'de'\""))
        == by_language[:2]
    )


def test_a_strict_scheme():
    result = run_report("a.conll", more="--scheme IOB2")
    assert result.exit_code == 2
    assert "'column_3' violate the scheme IOB2: an entity starts with 'I-PER'" in result.stderr
    # With the columns swapped, the malformed I-PER is a prediction and so is no entity.
    swapped = run_report("a.conll", "column_4 column_3", more="--scheme IOB2")
    assert parse_class_counts(swapped)[1] == ("PER", 1, 0, 0)


def test_sentences_are_not_split_in_a_long_file(tmp_path):
    (tmp_path / "long.conll").write_text((TEXT + "\n\n") * 30_000)
    targets = [entities(name) for name in COLUMNS.split()]
    counts = count_files("long.conll", *targets)
    assert counts["confusion_count"].to_list() == [30_000] * 3


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_lists_in_typed_files(suffix):
    spans = [[{"label": 7, "text": "Ada"}], []]
    frame = pl.DataFrame({"a": [[1, -100], [0]], "b": [[1, 1], [1]], "s": spans})
    getattr(frame, "write_parquet" if suffix == "parquet" else "write_ndjson")(f"t.{suffix}")
    assert parse_class_counts(run_report(f"t.{suffix}", "a b", "--tags O,B-X")) == [("X", 1, 1, 0)]
    assert parse_class_counts(run_report(f"t.{suffix}", "s s", "--label 7")) == [(7, 1, 0, 0)]


@pytest.mark.parametrize(
    "line",
    [
        f"summary a.conll {COLUMNS} --ci 0.95",
        f"confusion-matrix a.conll {COLUMNS}",
        "compare a.conll column_3 column_4 [column_3,column_4]",
        f"gaps a.conll {COLUMNS} --between column_2 --reference en",
        f"check a.conll {COLUMNS} --baseline column_4 --at-least f1_micro=0",
    ],
)
def test_each_command(line):
    result = run_command(f"{line} --entities")
    assert (result.exit_code, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (TEXT.replace("Oslo", "New York"), COLUMNS, "line 11 does not have the 4 columns"),
        (TEXT, "gold guess", "can be named 'column_1'"),
        (TEXT, "column_3 column_5", "there is no column 'column_5'"),
        ("word lang gold guess\n" + TEXT, COLUMNS, "the tag 'gold', which has no prefix"),
        ("id gold guess\n1 I-A I-A\n2 I-A O\n", "gold guess", "no blank line ends a sentence"),
        ("\n\n", COLUMNS, "the file is empty"),
    ],
)
def test_invalid_input_error_messages(tmp_path, text, columns, message):
    (tmp_path / "b.conll").write_text(text)
    result = run_report("b.conll", columns)
    assert result.exit_code == 2
    assert message in result.stderr


def test_sentences_are_numbered_in_file_order(tmp_path):
    sentence_count = 20_000
    path = tmp_path / "b.conll"
    path.write_text("".join(f"a B-{index}\nb O\n\n\n" for index in range(sentence_count)))
    frame, _ = scan_conll(str(path), ReadSpec([], ["column_2"], entities=["column_2"]), set())
    assert frame.collect_schema()[ROW_NUMBER] == pl.get_index_type()
    rows = frame.select(ROW_NUMBER, "column_2").collect(engine="streaming").rows()
    assert rows == [(index, [f"B-{index}", "O"]) for index in range(sentence_count)]
