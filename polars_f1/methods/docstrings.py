"""The descriptions of shared parameters, and their insertion into each method's docstring."""

import inspect
import re
import textwrap
from collections.abc import Callable

from polars_f1.metrics.definition import MetricDefinition
from polars_f1.metrics.metric import get_metric_kind
from polars_f1.metrics.registry import BUILT_IN_METRICS, list_parameters

PLACEHOLDER = "    {shared}\n"
SHARED_DESCRIPTIONS = {
    "y_true": """
        The true labels: a column name or an expression. For multilabel data, a list column, or a
        mapping from each label to its Boolean or 0/1 column; for named entities, `entities`.
        Rows without a true label are left out, and counted as `unlabelled`.""",
    "y_pred": """
        The predicted labels, in any form that `y_true` takes; with `threshold` or a metric of
        scores, the scores. A row without one is a miss, and is counted as `unpredicted`.""",
    "y_score": """
        The score of `pos_label`; or a score for each class, as a mapping, an Array, a Struct or
        `class_scores`. A missing score ranks last, and is counted as `unpredicted`.""",
    "by": """
        What to slice by: names, expressions, selectors, `rollup`, `cube` or `trailing`. Null is a
        slice too.""",
    "labels": """
        The classes to report and average over, in order. By default, those seen in the slice.""",
    "threshold": """
        Reads the predictions as scores, which are positive from this value up. It is a number or
        a column, or maps the name of each model to its own. With one score, the truth and the
        prediction both become "is `pos_label`".""",
    "pos_label": """
        The positive class. It can be left out where the labels are Boolean, 0/1 or -1/1.""",
    "weight": """
        A column with the importance of one row, which is finite and not negative. With `count`, it
        is the weight of each of those rows, and not their sum.""",
    "count": """
        A column that says how many identical rows each row represents.""",
    "cluster": """
        A column, such as a user or a document, whose rows are not independent of each other. It
        changes intervals and p-values, and never an estimate.""",
    "between": """
        The key, or list of keys, whose values are the groups or periods to compare.""",
    "reference": """
        The value of `between` that each other one is compared with; for several keys, a tuple.
        By default, each is compared with all the other rows of its slice.""",
    "adjust_for": """
        Keys whose mix to hold fixed, with that of the true classes. The difference is then the
        `performance` effect of `explain_change`. It is null if over 10% of either side is in
        strata that the other side lacks.""",
    "zero_division": """
        The value of an undefined rate: 0, 1 or NaN, as in scikit-learn. By default it is null,
        and counts as 0 in averages.""",
    "macro_labels": """
        The classes of a macro average: those `"observed"` in the slice, true or predicted, as in
        scikit-learn; or only the `"true"` ones, as in `compare`. `labels` overrides it.""",
    "missing_labels": """
        By default it is an error if the presence of a label depends on the prediction, unless
        `weight` is given. `"drop"` describes the labelled rows. `"reweight"` estimates metrics of
        labels on all rows: each labelled row stands for the rows with the same prediction.""",
    "label_strata": """
        Columns that decide which rows are labelled, or that predict the label, such as a judge's
        label. A labelled row then stands for the rows that equal it in these too. It implies
        `missing_labels="reweight"`.""",
    "approximate": """
        Bin the scores of ranking metrics, so that memory follows the bins. True keeps about three
        digits, and a number such as 0.001 is roughly the error to allow in ROC AUC. It adds
        `<metric>_error` or `error`, a bound on the distance from the exact value.""",
    "ci": """
        The level of the confidence intervals, such as 0.95.""",
}


# By the name of a function's ** parameter, the metrics whose parameters it stands for.
METRIC_FILTERS: dict[str, Callable[[MetricDefinition], object]] = {
    "metric_parameters": lambda definition: True,
    "per_class_parameters": lambda definition: definition.averages,
    "label_parameters": lambda definition: get_metric_kind(definition) == "labels",
}


def document_parameters[Function: Callable[..., object]](function: Function) -> Function:
    """List the metrics' parameters in the signature, and describe every parameter in its order."""
    signature = _expand_metric_parameters(inspect.signature(function))
    function.__signature__ = signature  # type: ignore[attr-defined]
    if not function.__doc__:  # Python was run with -OO.
        return function
    text = textwrap.indent(inspect.cleandoc(function.__doc__), "    ").lstrip() + "\n    "
    summary, heading, remainder = text.partition("    Parameters\n    ----------\n")
    own_entries, _, later_sections = remainder.partition(PLACEHOLDER)
    entries = {
        name: f"    {name}{description}\n" for name, description in SHARED_DESCRIPTIONS.items()
    }
    for name, parameter in list_parameters().items():
        entries[name] = f"    {name}\n        {parameter.description}\n"
    for entry in re.findall(r"^    \S.*\n(?:        .*\n)+", own_entries, re.MULTILINE):
        entries |= dict.fromkeys(re.findall(r"\w+", entry.partition("\n")[0]), entry)
    used_entries = dict.fromkeys(entries[name] for name in signature.parameters if name != "self")
    function.__doc__ = summary + heading + "".join(used_entries) + later_sections
    return function


def _expand_metric_parameters(signature: inspect.Signature) -> inspect.Signature:
    *named, last = signature.parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return signature
    defaults = {
        parameter.name: parameter.default
        for definition in filter(METRIC_FILTERS[last.name], BUILT_IN_METRICS.values())
        for parameter in definition.parameters
    }
    expanded = [
        inspect.Parameter(name, last.KEYWORD_ONLY, default=value)
        for name, value in defaults.items()
    ]
    return signature.replace(parameters=[*named, *expanded])
