"""Named entities, given as a tag for each token or as spans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, NamedTuple

import polars as pl

from polars_f1.errors import InputError, format_values

type SchemeName = Literal["IOB2", "IOE2", "IOBES", "BILOU", "BMES"]


class Scheme(NamedTuple):
    """The valid tag prefixes, and those allowed on an entity's first and last tags."""

    prefixes: str
    first: str
    last: str


SCHEMES: dict[str | None, Scheme] = {
    None: Scheme("BIMES", "BIMES", "BIMES"),
    "IOB2": Scheme("BI", "B", "BI"),
    "IOE2": Scheme("IE", "IE", "E"),
    "IOBES": Scheme("BIES", "BS", "ES"),
    "BILOU": Scheme("BILU", "BU", "LU"),
    "BMES": Scheme("BMES", "BS", "ES"),
}


@dataclass(frozen=True, eq=False)
class Entities:
    column: str | pl.Expr
    scheme: str | None
    tags: Mapping[int, str] | None


def entities(
    column: str | pl.Expr,
    *,
    scheme: SchemeName | None = None,
    tags: Mapping[int, str] | Sequence[str] | None = None,
) -> Entities:
    """Read a column as the named entities of each sentence or document.

    An entity is correct if its type and both boundaries match. The classes are the types.

    Parameters
    ----------
    column
        A list of tags such as `B-PER`, one for each token. Or a list of spans: structs with a
        field `label`, which match when all their other fields are equal.
    scheme
        By default tags are read as the CoNLL scorer reads them. With `"IOB2"`, `"IOE2"`,
        `"IOBES"`, `"BILOU"` or `"BMES"` they are read strictly: a malformed sequence is an error
        in the truth, and yields no entity in a prediction.
    tags
        The text of each integer tag: a mapping such as a model's `id2label`, or a list of names.
        Tokens whose true tag is -100 or null are padding, and are skipped in every column.

    Returns
    -------
    Entities
        The value to pass as the truth, and as each prediction.

    Examples
    --------
    >>> gold, pred = ["B-PER", "I-PER", "O", "B-LOC"], ["B-PER", "O", "O", "B-LOC"]
    >>> df = pl.DataFrame({"gold": [gold], "pred": [pred]})
    >>> report = df.metrics.report(polars_f1.entities("gold"), polars_f1.entities("pred"))
    >>> report.filter(kind="class").select("label", "f1").collect().rows()
    [('LOC', 1.0), ('PER', 0.0)]
    """
    if not isinstance(column, str | pl.Expr):
        raise InputError(f"entities takes a column name or an expression, not {column!r}.")
    if scheme not in list(SCHEMES):
        raise InputError(f"scheme must be one of {format_values(SCHEMES)}, not {scheme!r}.")
    return Entities(column, scheme, None if tags is None else _parse_tag_mapping(tags))


def _parse_tag_mapping(tags: Mapping[int, str] | Sequence[str]) -> dict[int, str]:
    pairs = list(tags.items() if isinstance(tags, Mapping) else enumerate(tags))
    # A model's config.json stores the tag ids as strings.
    has_integer_ids = all(isinstance(key, Integral) or str(key).isdecimal() for key, _ in pairs)
    has_string_names = all(isinstance(name, str) for _, name in pairs) and not isinstance(tags, str)
    if not (pairs and has_integer_ids and has_string_names):
        raise InputError("tags must map integers to their text, as in {0: 'O', 1: 'B-PER'}.")
    return {int(tag_id): name for tag_id, name in pairs}
