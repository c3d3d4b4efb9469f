"""Parsers for the text of arguments and options."""

from collections.abc import Iterable, Sequence

import click

from polars_f1.errors import InputError


def split_commas(texts: Iterable[str]) -> list[str]:
    return [part.strip() for text in texts for part in text.split(",")]


def parse_number(text: str) -> float:
    return float(click.FLOAT(text))


def parse_approximate(text: str) -> bool | float:
    return True if text == "true" else parse_number(text)


def parse_numbers(texts: Sequence[str]) -> list[float]:
    return [parse_number(text) for text in split_commas(texts)]


def parse_pairs(texts: Sequence[str]) -> dict[str, str]:
    items = split_commas(texts)
    pairs = {name: value for name, _, value in (item.rpartition("=") for item in items)}
    if "" in pairs or len(pairs) < len(items):
        raise click.BadParameter(f"{','.join(items)!r} must be NAME=VALUE, each name once.")
    return pairs


def parse_bounds(texts: Sequence[str]) -> dict[str, float]:
    return {name: parse_number(bound) for name, bound in parse_pairs(texts).items()}


def parse_target(text: str) -> str | dict[str, str]:
    """A column name, or CLASS=COLUMN,CLASS=COLUMN,..."""
    return parse_pairs([text]) if "=" in text and "," in text else text


def parse_candidates(text: str) -> object:
    """A list of models needs brackets, as in [a,b], since a column name may contain a comma."""
    is_list = text.startswith("[") and text.endswith("]")
    return split_commas([text[1:-1]]) if is_list else parse_target(text)


def parse_number_or_column(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def parse_named_numbers_or_columns(texts: Sequence[str]) -> dict[str, float | str]:
    return {name: parse_number_or_column(text) for name, text in parse_pairs(texts).items()}


def parse_threshold(text: str) -> object:
    return parse_named_numbers_or_columns([text]) if "=" in text else parse_number_or_column(text)


def parse_metric_parameter(text: str) -> object:
    """An integer, a float, or a comma-separated list of floats."""
    if "," in text:
        return parse_numbers([text])
    return int(text) if text.isdecimal() else parse_number(text)


def parse_separator(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text


def parse_column_definitions(texts: Sequence[str]) -> dict[str, str]:
    """Map each name to its SQL text."""
    definitions: dict[str, str] = {}
    for text in texts:
        name, _, sql = text.partition("=")
        if not (name.strip() and sql) or name.strip() in definitions:
            raise InputError(f"--column takes NAME=SQL, and each name once, not {text!r}.")
        definitions[name.strip()] = sql
    return definitions
