"""The click command for a `CommandSpec`: its parameters, its help and its execution."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import click
import polars as pl

from polars_f1._polars import collect_frame
from polars_f1.cli import options
from polars_f1.cli.commands import CommandSpec
from polars_f1.cli.execution import open_executor, show_progress
from polars_f1.cli.invocation import Invocation, build_invocation
from polars_f1.cli.options import Arguments
from polars_f1.cli.output import build_output, write_all
from polars_f1.cli.predictions import PREDICTION_PARAMETERS
from polars_f1.cli.sources import open_sources, split_sources_and_columns
from polars_f1.cli.table_formats import validate_csv_round_trip
from polars_f1.errors import InputError, QualityError
from polars_f1.io.discovery import InputFile, find_files, validate_unchanged
from polars_f1.io.join.hash_join import JoinStatistics
from polars_f1.io.lazy_scan import scan_rows
from polars_f1.io.pipeline import read_counts_table
from polars_f1.io.scanning import FILE_ERRORS
from polars_f1.methods.check import COLUMNS as CHECK_COLUMNS
from polars_f1.methods.counts import sort_counts
from polars_f1.namespace import Metrics
from polars_f1.render.formatting import escape_text
from polars_f1.render.notebooks import HtmlReport
from polars_f1.render.tables import Table
from polars_f1.spec.frame import STORED_COUNT, InputFrame, to_list
from polars_f1.spec.numeric_ranges import NumericRanges
from polars_f1.spec.slices import SliceSpec

# A page, or a table with the number of its leading columns that are keys.
type Result = HtmlReport | tuple[pl.DataFrame, int]


class Subcommand(click.Command):
    def __init__(self, name: str, spec: CommandSpec) -> None:
        super().__init__(
            name,
            params=[*_build_arguments(spec), *_iter_options(spec)],
            help=spec.summary,
            epilog=f"\b\nExample:\n  polars-f1 {name} logs/ {spec.example}",
        )
        self.spec = spec

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section in options.HELP_SECTIONS:
            records = [
                record
                for parameter in self.get_params(ctx)
                if isinstance(parameter, click.Option)
                and getattr(parameter, "section", options.OUTPUT) == section
                and (record := parameter.get_help_record(ctx))
            ]
            if records:
                with formatter.section(section):
                    formatter.write_dl(records)

    def invoke(self, ctx: click.Context) -> None:
        values = ctx.params
        if not values["sources"]:  # click assigns the arguments to the columns first.
            raise click.UsageError("An argument is missing: give SOURCE and then each column.", ctx)
        for parameter in self.spec.parameters:
            is_keyword = parameter.kind is parameter.KEYWORD_ONLY
            is_required = is_keyword and parameter.default is parameter.empty
            has_ranges = parameter.name == self.spec.ranges_parameter and values["ranges"]
            if is_required and values[parameter.name] in (None, ()) and not has_ranges:
                raise click.MissingParameter(ctx=ctx, param=options.METHOD_OPTIONS[parameter.name])
        if self.spec.result_kind == "counts":
            values = {**values, **split_sources_and_columns(values)}
        if "-" in values["sources"] and values["scheduler"]:
            raise InputError("The workers of --scheduler cannot read standard input.")
        _run_command(self.spec, values)


def _build_arguments(spec: CommandSpec) -> list[click.Argument]:
    if spec.result_kind == "counts":
        return [
            click.Argument(["sources"], metavar="SOURCE"),
            click.Argument(["columns"], nargs=-1, required=True),
        ]
    targets = [each.name for each in spec.parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    sources = click.Argument(["sources"], nargs=-1, metavar="SOURCE...")
    return [sources, *map(options.build_target_argument, targets)]


def _iter_options(spec: CommandSpec) -> Iterator[click.Option]:
    for parameter in spec.parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and parameter.name in options.METHOD_OPTIONS:
            yield options.METHOD_OPTIONS[parameter.name]
    if any(parameter.name in PREDICTION_PARAMETERS for parameter in spec.parameters):
        yield options.ARGMAX_OPTION
    if spec.result_kind == "counts":
        yield options.METHOD_OPTIONS["approximate"]
    else:
        yield options.CLASSES_OPTION
        if "y_score" not in [parameter.name for parameter in spec.parameters]:
            yield options.RANKED_LABELS_OPTION
    if spec.accepts_entities:
        yield from options.ENTITY_OPTIONS
    if spec.ranges_parameter:
        yield options.RANGES_OPTION
    yield from options.TIME_OPTIONS
    if spec.accepts_grouping_sets:
        yield from options.GROUPING_OPTIONS
    yield from options.READ_OPTIONS
    yield options.OUTPUT_OPTION
    if spec.result_kind == "page":
        yield options.PAGE_FORMAT_OPTION
    else:
        yield from options.TABLE_OPTIONS


def _run_command(spec: CommandSpec, values: Arguments) -> None:
    with open_sources(values["sources"], values["input_format"]) as sources:
        invocation = build_invocation(spec, values, sources)
        joined_files = find_files(values["join"]) if values["join"] else []
        output = build_output(
            values["output"],
            _select_page_format(values) if spec.result_kind == "page" else values["format"],
            values.get("digits", 0),
            [*sources.files, *joined_files],
        )
        try:
            result = _compute_result(invocation, sources.files)
        except QualityError as error:
            # The exit status must report the failed check even if the table cannot be written.
            with suppress(OSError):
                try:
                    output.write_table(error.table, error.table.columns.index(CHECK_COLUMNS[0]))
                except InputError as write_error:
                    write_all(sys.stderr, f"Error: {escape_text(write_error)}\n")
            raise
    if isinstance(result, HtmlReport):
        is_json = output.format == "json"
        output.write_text(json.dumps(result.findings, indent=2) + "\n" if is_json else result)
        return
    table, key_count = result
    if spec.result_kind == "counts" and output.format == "csv":
        validate_csv_round_trip(table)
    output.write_table(table, key_count, spec.format_text)


def _select_page_format(values: Arguments) -> str:
    has_json_suffix = values["output"] is not None and values["output"].suffix.lower() == ".json"
    return str(values["format"] or ("json" if has_json_suffix else "html"))


def _compute_result(invocation: Invocation, files: list[InputFile]) -> Result:
    read_spec = invocation.read_spec
    rows = scan_rows(read_spec, files) if invocation.should_scan(files) else None
    # A scan of stored counts would drop the column that marks their scores as binned.
    if rows is None or STORED_COUNT in rows.collect_schema():
        return _call_method(invocation, _read_counts(invocation))
    try:
        with show_progress():
            result = _call_method(invocation, rows)
    except FILE_ERRORS as error:
        validate_unchanged(files)
        if not isinstance(error, InputError):
            # Polars does not name a corrupt file. Reading in splits raises an error that does.
            read_counts_table(read_spec)
        raise
    validate_unchanged(files)
    return result


def _read_counts(invocation: Invocation) -> pl.DataFrame:
    with open_executor(invocation.values["scheduler"]) as executor, show_progress() as progress:
        spec = replace(invocation.build_counting_spec(), executor=executor, progress=progress)
        result = read_counts_table(spec)
    if result.join_statistics is not None:
        with suppress(OSError):  # A closed standard error must not discard the result.
            write_all(sys.stderr, format_join_statistics(result.join_statistics) + "\n")
    return result.counts


def _call_method(invocation: Invocation, rows_or_counts: Table) -> Result:
    command = invocation.command
    if command.result_kind == "counts":
        counts = sort_counts(rows_or_counts.lazy()).collect()
        return counts, counts.columns.index(STORED_COUNT)
    table, arguments = invocation.bind_arguments(rows_or_counts)
    if command.result_kind == "page":
        page: HtmlReport = command.method(table, **arguments)
        return page
    result = collect_frame(command.method(Metrics(table), **arguments))
    source = InputFrame(table, count=arguments.get("count"))
    keys = [
        key.column if isinstance(key, NumericRanges) else key
        for key in to_list(arguments.get(command.slice_parameter))
    ]
    slices = SliceSpec(source, keys)
    return result, len(slices.keys) + len(to_list(arguments.get("between")))


def format_join_statistics(statistics: JoinStatistics) -> str:
    left_rows, matched_left_rows, right_rows, matched_right_rows = statistics
    return (
        f"Joined: {_format_match_count(matched_left_rows, left_rows, 'rows')} matched a joined "
        f"row; {_format_match_count(matched_right_rows, right_rows, 'joined rows')} matched a row."
    )


def _format_match_count(matched_count: int, row_count: int, noun: str) -> str:
    text = f"{matched_count:,} of {row_count:,} {noun}"
    if row_count == 0:
        return text
    proportion = matched_count / row_count
    if 0 < matched_count < row_count:  # A partial match must not round to 0.0% or 100.0%.
        proportion = min(max(proportion, 0.001), 0.999)
    return f"{text} ({proportion:.1%})"
