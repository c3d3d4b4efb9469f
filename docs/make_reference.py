"""Write reference.md from the docstrings, which griffe parses. A test keeps the page current."""

import inspect
from pathlib import Path

import griffe
import polars as pl

import polars_f1
from polars_f1 import Metrics, plot
from polars_f1.metrics.registry import BUILT_IN_METRICS, build_resolver

INTRODUCTION = """# Reference

`python docs/make_reference.py` writes this page from the docstrings. The examples assume
`import polars as pl`, `import polars_f1` and `from pathlib import Path`.
"""
EXAMPLE = {"y": [1, 1, 1, 0, 0], "p": [0.9, 0.7, 0.2, 0.4, 0.1]}
PARAMETERS = {"k": 1, "max_fpr": 0.5, "min_precision": 0.5}


def list_public_names():
    methods = {
        f"frame.metrics.{name}": member
        for name, member in vars(Metrics).items()
        if inspect.isfunction(member) and name[0] != "_"
    }
    functions = {f"polars_f1.{name}": getattr(polars_f1, name) for name in polars_f1.__all__}
    charts = {f"polars_f1.plot.{name}": getattr(plot, name) for name in plot.__all__}
    return {"Methods": methods, "Functions and classes": functions, "Charts": charts}


def format_signature(name, member):
    """The call without its types, which are too long to read."""
    full = inspect.signature(member)
    parameters = [
        each.replace(annotation=each.empty)
        for each in full.parameters.values()
        if each.name != "self"
    ]
    return name + str(full.replace(parameters=parameters, return_annotation=full.empty))


def join_lines(text):
    return " ".join(text.split())


def render_entry(name, member):
    yield f"### {name}"
    yield f"`{format_signature(name, member)}`"
    for section in griffe.Docstring(inspect.getdoc(member)).parse("numpy", warnings=False):
        kind = section.kind.value
        if kind == "text":
            yield section.value
        elif kind in ("parameters", "attributes"):
            yield "\n".join(
                f"- `{each.name}`: {join_lines(each.description)}" for each in section.value
            )
        elif kind == "returns":
            yield from (
                f"Returns `{x.annotation}`. {join_lines(x.description)}" for x in section.value
            )
        else:
            yield from (f"```pycon\n{text}\n```" for _, text in section.value)


def render_metrics():
    yield "## Metrics"
    yield (
        "[Metrics](metrics.md) defines each one. Those for each class also take the suffixes "
        "`_micro`, `_macro`, `_weighted` and `_each`. The example is `summary` of\n"
        f"`{EXAMPLE}`, with `threshold=0.5`, `k=1`, `max_fpr=0.5` and "
        "`min_precision=0.5`."
    )
    rows = ["| Name | For | From | Range | Better | Example |", "|---|---|---|---|---|---|"]
    frame = Metrics(pl.DataFrame(EXAMPLE))
    for name in [*BUILT_IN_METRICS, "roc_auc_ovo"]:
        metric = build_resolver(PARAMETERS).resolve(name)
        if name in ("top_k_accuracy", "mrr", "roc_auc_ovo"):
            table = frame.summary("y", {0: 1 - pl.col("p"), 1: "p"}, metrics=name, **PARAMETERS)
        else:
            table = frame.summary("y", "p", metrics=name, threshold=0.5, **PARAMETERS)
        value = table.collect()[name].item()
        input_kind = "Labels" if metric.kind == "labels" else "Scores"
        if getattr(metric.definition, "needs_probabilities", False):
            input_kind = "Probabilities"
        cells = [
            f"`{name}`",
            "Each class" if metric.is_about_one_class else "All classes",
            input_kind,
            "A count" if metric.is_count else "{:g} to {:g}".format(*metric.value_range),
            (metric.direction or "").capitalize(),
            "null" if value is None else f"{value:.3g}",
        ]
        rows.append(f"| {' | '.join(cells)} |")
    yield "\n".join(rows)


def render_reference():
    parts = [INTRODUCTION.strip(), *render_metrics()]
    for heading, members in list_public_names().items():
        parts += [
            f"## {heading}",
            *(part for each in members.items() for part in render_entry(*each)),
        ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(render_reference(), encoding="utf-8")
