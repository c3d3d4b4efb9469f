"""The public exceptions, and helpers for their messages."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

MAX_VALUES_SHOWN = 40


class ErrorHint(NamedTuple):
    """How to fix an error, in Python and in the command. `option` names the relevant parameter."""

    in_python: str
    in_command: str = ""
    option: str | None = None


def build_option_hint(option: str, sentence: str, value: str = "") -> ErrorHint:
    """A hint from a `sentence` with the placeholder {} for `option` and any `value`."""
    flag = "--" + {"null_values": "null-value", "labels": "label", "has_header": "no-header"}.get(
        option, option
    )
    flag = f"{flag.replace('_', '-')} {value}".strip()
    in_python = f"{flag} ({option}= in Python)"
    return ErrorHint(sentence.replace("{}", in_python), sentence.replace("{}", flag), option)


APPLY_THRESHOLD_HINT = ErrorHint(
    "Convert them with threshold=0.5, or with polars_f1.to_label.",
    "Convert them with --threshold 0.5.",
    "threshold",
)
NAME_POS_LABEL_HINT = ErrorHint(
    "Name it with pos_label=..., or evaluate every class: by an average such as 'f1_macro', "
    "or on a curve by mapping each class to its score.",
    "Name it with --pos-label, or evaluate every class: by an average such as f1_macro, "
    "or on a curve by mapping each class to its score.",
    "pos_label",
)
CHECK_POS_LABEL_HINT = ErrorHint(
    "Check the spelling of pos_label against the classes that report() lists.",
    "Check the spelling of --pos-label against the classes that report lists.",
    "pos_label",
)
BINARIZE_TRUTH_HINT = ErrorHint(
    "Pass the scores with threshold= and pos_label=, or make the truth Boolean too.",
    "Pass the scores with --threshold and --pos-label, or make the truth Boolean with --column.",
    "threshold",
)
MISSING_LABELS_HINT = ErrorHint(
    "Pass missing_labels='reweight' to estimate metrics of labels on all rows, weight= with the "
    "inverse of each row's probability of being labelled, or missing_labels='drop' to "
    "describe the labelled rows only.",
    "Pass --missing-labels reweight to estimate metrics of labels on all rows, --weight with the "
    "inverse of each row's probability of being labelled, or --missing-labels drop to "
    "describe the labelled rows only.",
    "missing_labels",
)


class InputError(ValueError):
    """Invalid arguments, schema or data. Invalid data raises it when the result is collected.

    Attributes
    ----------
    problem
        What is wrong.
    advice
        How to fix it, or None. Its `option` names the relevant parameter.

    Examples
    --------
    >>> pl.DataFrame({"y": [1], "y_hat": [1]}).metrics.report("y", "pred")
    Traceback (most recent call last):
    polars_f1.errors.InputError: y_pred: there is no column 'pred'. The columns are 'y', 'y_hat'.
    """

    def __init__(self, problem: str, advice: ErrorHint | None = None) -> None:
        super().__init__(problem, advice)  # Passing both lets the error survive pickling.
        self.problem, self.advice = problem, advice

    def __str__(self) -> str:
        return f"{self.problem} {self.advice.in_python if self.advice else ''}".rstrip()


class QualityError(Exception):
    """A bound of `check` was not met. `failures` holds the rows of `table` that failed.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 0], "y_hat": [1, 1]})
    >>> try:
    ...     df.metrics.check("y", "y_hat", at_least={"accuracy": 0.9})
    ... except polars_f1.QualityError as error:
    ...     error.failures.select("metric", "value", "bound").rows()
    [('accuracy', 0.5, 0.9)]
    """

    def __init__(self, problem: str, table: pl.DataFrame, advice: ErrorHint | None = None) -> None:
        super().__init__(problem, table, advice)  # Passing all lets the error survive pickling.
        self.problem, self.table, self.advice = problem, table, advice
        self.failures = table.filter(~pl.col("passed"))

    def __str__(self) -> str:
        return f"{self.problem}\n  {self.advice.in_python}" if self.advice else self.problem


def format_values(values: Iterable[object]) -> str:
    """Values for a message: quoted, and truncated if there are many."""
    shown = [repr(value) for value in values]
    hidden = len(shown) - MAX_VALUES_SHOWN
    return ", ".join(shown[:MAX_VALUES_SHOWN]) + (f" and {hidden} more" if hidden > 0 else "")


def format_key(value: object) -> str:
    """A key's value for a message. Only text is quoted."""
    if value is None:
        return "null"
    return repr(value) if isinstance(value, str) else str(value)


def get_error_summary(error: BaseException) -> str:
    """An error's message without the plan and the expression that Polars prints below it."""
    message = str(error)
    return message if isinstance(error, InputError) else message.strip().partition("\n")[0]


def to_input_error(error: BaseException, context: str = "") -> InputError:
    """`error` as an `InputError` with the same hint, prefixed with any `context`."""
    problem, advice = get_error_summary(error), None
    if isinstance(error, InputError):
        problem, advice = error.problem, error.advice
    return InputError(f"{context}: {problem}" if context else problem, advice)
