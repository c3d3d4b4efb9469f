"""The definition of every option, with its section in --help."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import click
from click import Choice

from polars_f1.cli import parsers
from polars_f1.cli.sources import INPUT_FORMATS
from polars_f1.io.read_spec import CHOICES
from polars_f1.metrics.registry import list_parameters
from polars_f1.spec.entities import SCHEMES

# Parsed values by parameter name.
type Arguments = Mapping[str, Any]
# What the column names in an option's value are read as.
type ColumnRole = Literal["key", "value"]

COLUMNS, SLICES, METRICS, READING, OUTPUT = "Columns", "Slices", "Metrics", "Reading", "Output"
HELP_SECTIONS = (COLUMNS, SLICES, METRICS, READING, OUTPUT)


class Option(click.Option):
    """An option whose value is None, or an empty tuple if it is repeatable, unless it is given.

    Parameters
    ----------
    declaration
        The flags, separated by spaces, after the parameter's name if that differs.
    parse
        Converts the text or, with `multiple=True`, the tuple of texts. Without any, the value
        is None.
    column_role
        Set it if the value names columns, so that they are read. For "key", the value is a list
        of slice keys. For "value", it is a name, or a list or mapping of names and numbers.
    """

    def __init__(
        self,
        section: str,
        declaration: str,
        metavar: str | None,
        help: str,
        parse: Callable[[Any], object] | None = None,
        column_role: ColumnRole | None = None,
        **settings: Any,
    ) -> None:
        if parse:
            settings["callback"] = lambda _, __, value: (
                None if value in (None, ()) else parse(value)
            )
        super().__init__(declaration.split(), metavar=metavar, help=help, **settings)
        self.section, self.column_role = section, column_role


def build_key_option(flag: str, help: str) -> Option:
    return Option(SLICES, flag, "COLUMN,...", help, column_role="key", multiple=True)


def build_choice_option(section: str, flag: str, choices: Any, help: str) -> Option:
    return Option(section, flag, None, help, type=Choice(choices))


def build_list_option(section: str, declaration: str, item: str, help: str) -> Option:
    return Option(section, declaration, f"{item},...", help, parsers.split_commas, multiple=True)


def build_bound_option(flag: str, help: str) -> Option:
    return Option(METRICS, flag, "METRIC=NUMBER", help, parsers.parse_bounds, multiple=True)


def build_target_argument(name: str) -> click.Argument:
    parse = parsers.parse_candidates if name == "candidate" else parsers.parse_target
    return click.Argument([name], callback=lambda _, __, text: parse(text))


def build_metric_parameter_options() -> list[Option]:
    return [
        Option(
            METRICS,
            "--" + parameter.name.replace("_", "-"),
            "NUMBER",
            parameter.description.replace("`", "")
            + ("" if parameter.default is None else f" The default is {parameter.default}."),
            parsers.parse_metric_parameter,
        )
        for parameter in list_parameters().values()
    ]


# A command has the options that are named as its method's keyword parameters.
METHOD_OPTIONS = {
    str(option.name): option
    for option in [
        Option(
            COLUMNS,
            "--baseline",
            "COLUMN",
            "Another model, to compare with.",
            parsers.parse_target,
        ),
        Option(
            COLUMNS,
            "--threshold",
            "NUMBER",
            "The predictions are scores, positive at or above this. Also a COLUMN, or "
            "MODEL=NUMBER,MODEL=NUMBER.",
            parsers.parse_threshold,
        ),
        Option(COLUMNS, "--pos-label", "CLASS", "The positive class."),
        Option(COLUMNS, "--weight", "COLUMN", "The weight of one row, not the sum over --count."),
        Option(COLUMNS, "--count", "COLUMN", "The number of rows that each row represents."),
        Option(
            COLUMNS,
            "--cluster",
            "COLUMN",
            "Rows with equal values are not independent.",
            column_role="value",
        ),
        build_key_option("--by", "Slice by these columns. May be repeated."),
        build_key_option("--among", "The keys to search. May be repeated."),
        build_key_option("--between", "The groups or periods to compare."),
        build_key_option("--adjust-for", "Compare at an equal mix of these keys and true classes."),
        Option(SLICES, "--reference", "VALUE,...", "The reference group: a value for each key."),
        build_list_option(
            SLICES, "--expected-slices", "VALUE", "Values of the one --by key that must have rows."
        ),
        Option(SLICES, "--min-support", None, "Skip results with fewer rows.", type=int),
        Option(SLICES, "--depth", None, "Keys to combine: 2 by default.", type=int),
        Option(SLICES, "--top", None, "Slices to list: 10 by default.", type=int),
        build_list_option(METRICS, "metrics --metric --metrics", "NAME", "May be repeated."),
        Option(METRICS, "--metric", "NAME", "The one metric to analyse, or to lead with."),
        Option(
            METRICS,
            "labels --label",
            "CLASS",
            "Report only these, in order. May be repeated.",
            list,
            multiple=True,
        ),
        build_bound_option("--at-least", "A lower bound. May be repeated."),
        build_bound_option("--at-most", "An upper bound. May be repeated."),
        Option(METRICS, "--ci", "LEVEL", "Confidence level, such as 0.95.", type=float),
        Option(
            METRICS,
            "--approximate",
            "[ERROR]",
            "Bin the scores, for bounded memory and a bounded error, such as 0.001.",
            parsers.parse_approximate,
            is_flag=False,
            flag_value="true",
        ),
        Option(
            METRICS,
            "thresholds --threshold --thresholds",
            "NUMBER,...",
            "Only these, in bounded memory. By default every distinct score.",
            parsers.parse_numbers,
            multiple=True,
        ),
        Option(
            METRICS,
            "--cost",
            "fp=NUMBER,fn=NUMBER",
            "Minimise this. A cost may be a column.",
            parsers.parse_named_numbers_or_columns,
            column_role="value",
            multiple=True,
        ),
        Option(
            METRICS,
            "--zero-division",
            None,
            "The value of an undefined rate.",
            float,
            type=Choice(["0", "1", "nan"]),
        ),
        build_choice_option(
            METRICS, "--macro-labels", ["observed", "true"], "The classes of a macro average."
        ),
        build_choice_option(
            METRICS,
            "--missing-labels",
            ["drop", "reweight"],
            "Describe the labelled rows, or weight them to stand for all rows.",
        ),
        build_key_option("--label-strata", "Reweight within these columns too, such as a judge's."),
        build_choice_option(METRICS, "--normalize", ["true", "pred", "all"], "Add proportions."),
        *build_metric_parameter_options(),
        Option(
            OUTPUT,
            "--raise-on-failure/--no-raise-on-failure",
            None,
            "Whether a failed bound gives status 1.",
            default=True,
        ),
        Option(OUTPUT, "--title", None, "The heading of the page."),
    ]
}
TIME_OPTIONS = [
    Option(SLICES, "--time", "COLUMN", "Slice by intervals of this date or time."),
    Option(SLICES, "--every", "LENGTH", "The interval of --time: 1h, 1d (default), 1w, 1mo."),
]
GROUPING_OPTIONS = [
    Option(SLICES, "--period", "LENGTH", "Trailing windows of this length, such as 7d."),
    build_key_option("--rollup", "Slice with subtotals and a total. May be repeated."),
    build_key_option("--cube", "Slice by every subset of these. May be repeated."),
]
RANGES_OPTION = build_key_option("--ranges", "Numeric keys, binned into ranges. May be repeated.")
ARGMAX_OPTION = Option(
    COLUMNS, "--argmax", None, "Predict the class with the highest score.", is_flag=True
)
RANKED_LABELS_OPTION = Option(
    COLUMNS,
    "--ranked-labels",
    None,
    "The predictions are lists of classes, best first.",
    is_flag=True,
)
CLASSES_OPTION = build_list_option(
    COLUMNS, "--classes", "CLASS", "The class of each score in a list of scores."
)
ENTITY_OPTIONS = [
    Option(
        COLUMNS, "--entities", None, "The columns are tags or spans. Text is CoNLL.", is_flag=True
    ),
    build_choice_option(COLUMNS, "--scheme", list(filter(None, SCHEMES)), "Parse tags strictly."),
    build_list_option(COLUMNS, "--tags", "TAG", "The text of the tags 0, 1, ..."),
]
READ_OPTIONS = [
    Option(
        COLUMNS,
        "computed_columns --column",
        "NAME=SQL",
        "A computed column. May be repeated.",
        multiple=True,
    ),
    Option(READING, "--where", "SQL", "Keep only the rows that meet this.", multiple=True),
    Option(READING, "--join", "SOURCE", "Take columns from these files too.", multiple=True),
    Option(
        READING,
        "--on",
        "COLUMN",
        "The key of --join. Without one, files are paired line by line. May be repeated.",
        multiple=True,
    ),
    build_choice_option(
        READING,
        "--join-type",
        ["left", "full"],
        "full also counts the joined rows that match no row. The default is left.",
    ),
    Option(
        READING,
        "--keep-last",
        "COLUMN",
        "Of joined rows with equal keys, use the one with the greatest COLUMN.",
    ),
    Option(READING, "--cache", "DIRECTORY", "Store each file's counts, and read only new files."),
    build_choice_option(
        READING, "--input-format", INPUT_FORMATS, "For standard input, or other file suffixes."
    ),
    Option(
        READING,
        "has_header --no-header",
        None,
        "The columns are column_1, column_2, ...",
        lambda is_given: not is_given,
        is_flag=True,
    ),
    build_choice_option(
        READING,
        "--quoting",
        CHOICES["quoting"],
        "spark for backslash escapes, none for quotes as plain text.",
    ),
    Option(
        READING,
        "--separator",
        "CHAR",
        "Detected from the header by default.",
        parsers.parse_separator,
    ),
    Option(READING, "--encoding", "NAME", "Of text files: UTF-8 by default.", default="utf-8"),
    Option(READING, "null_values --null-value", None, "A value that means missing.", multiple=True),
    build_choice_option(READING, "--case", CHOICES["case"], "For labels that differ only in case."),
    build_choice_option(READING, "--decimal", CHOICES["decimal"], "The decimal mark."),
    Option(READING, "--date-format", "FORMAT", "Such as %d/%m/%Y, where it is ambiguous."),
    Option(READING, "--scheduler", "ADDRESS", "Count on this Dask cluster."),
]
OUTPUT_OPTION = Option(
    OUTPUT,
    "--output -o",
    None,
    "Write this file, in the format of its suffix.",
    type=click.Path(dir_okay=False, path_type=Path),
)
PAGE_FORMAT_OPTION = build_choice_option(
    OUTPUT, "--format", ["html", "json"], "The page by default, or its findings as JSON."
)
TABLE_OPTIONS = [
    build_choice_option(
        OUTPUT, "--format", ["table", "csv", "json", "markdown"], "A table by default."
    ),
    Option(
        OUTPUT,
        "--digits",
        None,
        "Decimals in a table: 3 by default.",
        type=click.IntRange(0, 17),
        default=3,
    ),
]
OPTIONS_WITH_COLUMNS = [
    option
    for option in (*METHOD_OPTIONS.values(), *GROUPING_OPTIONS, RANGES_OPTION)
    if option.column_role
]


def select_by_role(arguments: Arguments, role: ColumnRole) -> dict[str, Any]:
    """The given values of the options that have this `column_role`."""
    names = [str(option.name) for option in OPTIONS_WITH_COLUMNS if option.column_role == role]
    return {name: arguments[name] for name in names if arguments.get(name)}


def list_column_names(value: object) -> list[str]:
    """The strings in a name, a list or the values of a mapping, at any depth."""
    if isinstance(value, Mapping):
        return list_column_names(list(value.values()))
    if isinstance(value, list | tuple):
        return [name for item in value for name in list_column_names(item)]
    return [value] if isinstance(value, str) else []
