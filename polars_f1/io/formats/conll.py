"""Text with a token on each line and a blank line after each sentence, as in CoNLL."""

import re
from collections.abc import Collection

import polars as pl

from polars_f1._polars import build_assertion
from polars_f1.errors import InputError, build_option_hint, format_values
from polars_f1.io.formats.delimited import ROW_NUMBER
from polars_f1.io.formats.text_source import LINE, LINE_NUMBER, EmptyFile, TextSource, scan_lines
from polars_f1.io.read_spec import ReadSpec
from polars_f1.spec.frame import select_column

DOCUMENT_START = "-DOCSTART-"
# A token may be "#" too, so only the usual forms of a comment are matched.
COMMENT = r"^# ([\w.-]+ = |id \S+\s+domain=)"
MAX_TOKENS_WITHOUT_BREAK = 1_000
SENTENCE, CELLS = "polars_f1 sentence", "polars_f1 cells"
cells = pl.col(CELLS)


def scan_conll(
    source: TextSource, spec: ReadSpec, partition_keys: Collection[str]
) -> tuple[pl.LazyFrame, list[str]]:
    """Scan one row per sentence, with its 0-based index as `ROW_NUMBER`.

    Also return the untyped columns, which have one value per sentence. The others are lists.
    """
    line, separator = pl.col(LINE), spec.text.separator
    is_blank = line.str.strip_chars(f" \t\r{separator or ''}") == ""
    is_break = is_blank | line.str.starts_with(DOCUMENT_START)
    split = line.str.extract_all(r"[^ \t\r]+")
    if separator:
        split = line.str.split(separator).list.eval(pl.element().str.strip_chars(" \r"))
    tokens = (
        scan_lines(source)
        .with_columns(is_break.cast(pl.Int64).cum_sum().alias(SENTENCE))
        .filter(~is_break, ~line.str.contains(COMMENT))
        .select(SENTENCE, LINE_NUMBER, split.alias(CELLS))
    )
    sample = tokens.head(MAX_TOKENS_WITHOUT_BREAK).collect()
    if sample.is_empty():
        raise EmptyFile
    header = sample[CELLS][0].to_list()
    requested = [name for name in spec.required_columns if name not in partition_keys]
    names = _infer_column_names(header, requested, spec)
    may_be_a_table = names is header or len(sample) == MAX_TOKENS_WITHOUT_BREAK
    if may_be_a_table and scan_lines(source).filter(is_break).head(1).collect().is_empty():
        raise InputError(
            "no blank line ends a sentence, so all its tokens would be read as one. Put one after "
            "each sentence. If a column numbers the sentences, group by it in Python."
        )
    tokens = tokens.filter(build_assertion(_build_width_message(len(names))))
    if names is header:
        tokens = tokens.filter(cells != pl.lit(header))
    selected = [name for name in names if name in requested or spec.pretyped_columns is None]
    tokens = tokens.select(
        SENTENCE,
        LINE_NUMBER,
        *(cells.list.get(names.index(n), null_on_oob=True).alias(n) for n in selected),
    )
    scalar_columns = [name for name in requested if name in names and name not in spec.entities]
    for name in scalar_columns:
        tokens = tokens.filter(build_assertion(_build_varying_value_message(name)))
    columns = [
        select_column(name).first() if name in scalar_columns else select_column(name)
        for name in selected
    ]
    sentences = tokens.set_sorted(SENTENCE).group_by(SENTENCE, maintain_order=True).agg(columns)
    return sentences.drop(SENTENCE).with_row_index(ROW_NUMBER), scalar_columns


def _infer_column_names(first_row: list[str], requested: list[str], spec: ReadSpec) -> list[str]:
    """Infer from the `requested` names whether the first line is a header."""
    numbered = [f"column_{number}" for number in range(1, len(first_row) + 1)]
    by_number = all(re.fullmatch(r"column_\d+(_left|_right)?", name) for name in spec.entities)
    names = numbered if by_number or not spec.text.has_header else first_row
    missing = [name for name in requested if name not in names]
    if missing and spec.pretyped_columns is not None and not spec.join:
        raise InputError(
            f"there is no column {missing[0]!r}. The first line holds {format_values(first_row)}, "
            f"which can be named {format_values(numbered)}.",
            build_option_hint(
                "separator", "If its columns are not separated by spaces or tabs, pass {}."
            ),
        )
    if duplicates := [name for name in requested if names.count(name) > 1]:
        raise InputError(f"the header names {duplicates[0]!r} more than once.")
    return names


def _build_width_message(width: int) -> pl.Expr:
    number = pl.when(cells.list.len() != width).then(LINE_NUMBER).cast(pl.String)
    return (
        "line " + number + f" does not have the {width} columns of the first. If a token "
        "holds a space, name the character between the columns with --separator. If either "
        "line is a comment, remove it."
    )


def _build_varying_value_message(name: str) -> pl.Expr:
    value, sentence = select_column(name), pl.col(SENTENCE)
    changes = (sentence == sentence.shift()) & (value != value.shift())
    number = pl.when(changes).then(LINE_NUMBER).cast(pl.String)
    return f"column {name!r} needs one value for a sentence, but changes in line " + number
