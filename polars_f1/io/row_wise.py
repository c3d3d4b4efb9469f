"""Rejecting a transform that is not row-wise, since it is applied to each split separately."""

import re

import polars as pl

from polars_f1.errors import ErrorHint, InputError
from polars_f1.io.read_spec import Prepare

MARKER_COLUMN = "polars_f1 split"
# The row-wise nodes of a streaming plan. Any other node is rejected, so a renamed node in Polars
# causes a false rejection, which a test detects, and never a wrong count.
ROW_WISE_NODE = re.compile(
    r"(select|with-columns|filter|map|zip|multiplexer|sort|strptime-infer"
    r"|simple-projection|in-memory-sink)\b|columnar-function.*python_udf",
    re.DOTALL,
)
UNION_NODE = re.compile(r"(un)?ordered-union\b")
JOIN_NODE = re.compile(r"[\w-]*join\b")
HINT = ErrorHint(
    "Remove it from prepare: use pl.scan_parquet(...), that step, and then .metrics.counts(...). "
    "For a row-wise map_batches, pass streamable=True.",
    "Use only the row's own values in --where and --column.",
    "prepare",
)


def validate_row_wise(prepare: Prepare, schema: pl.Schema) -> None:
    """Check the plan nodes downstream of the split. Nodes of other frames are unrestricted."""
    graph = _build_probe_plan(prepare, schema).show_graph(
        raw_output=True,
        plan_stage="physical",
        engine="streaming",
        optimizations=pl.QueryOptFlags.none(),
    )
    node_pattern = r'^(\d+) \[label="((?:[^"\\]|\\.)*)"'
    labels = dict(re.findall(node_pattern, graph, re.MULTILINE | re.DOTALL))
    edges = re.findall(r"^(\d+) -> (\d+);", graph, re.MULTILINE)
    sources = {node for node, label in labels.items() if MARKER_COLUMN in label}
    if not sources:
        raise InputError("prepare must return a frame that is derived from its argument.")
    reachable = set(sources)
    while successors := {end for start, end in edges if start in reachable} - reachable:
        reachable |= successors
    for node in sorted(reachable - sources):
        inputs_from_split = [start in reachable for start, end in edges if end == node]
        if not _is_row_wise(labels[node], inputs_from_split):
            step = re.split(r"\\n|\n", labels[node])[0]
            raise InputError(
                f"a step ({step}) may read other rows, and files are counted in splits.", HINT
            )


def _build_probe_plan(prepare: Prepare, schema: pl.Schema) -> pl.LazyFrame:
    """Apply `prepare` to an empty frame that records whether it is collected."""
    probe_schema = pl.Schema({**schema, MARKER_COLUMN: pl.Boolean()})
    was_collected = False

    def record_collect() -> pl.DataFrame:
        nonlocal was_collected
        was_collected = True
        return pl.DataFrame(schema=probe_schema)

    probe = pl.defer(record_collect, schema=probe_schema)
    try:
        prepared = prepare(probe.filter(MARKER_COLUMN).drop(MARKER_COLUMN))
    except Exception:
        if not was_collected:  # Otherwise the empty result may have caused the exception.
            raise
    if was_collected:
        raise InputError(
            "prepare collects its argument, which is only one split of the rows.", HINT
        )
    if not isinstance(prepared, pl.LazyFrame):
        raise InputError(f"prepare must return a LazyFrame, not {type(prepared).__name__}.")
    return prepared


def _is_row_wise(label: str, inputs_from_split: list[bool]) -> bool:
    if UNION_NODE.match(label):
        return all(inputs_from_split)
    if not JOIN_NODE.match(label):
        return bool(ROW_WISE_NODE.match(label))
    # A join that keeps the unmatched rows of the other frame would add them for each split.
    if re.search("how: (RIGHT|FULL)", label):
        return False
    is_inner = "how: INNER" in label
    return inputs_from_split == [True, False] or (inputs_from_split == [False, True] and is_inner)
