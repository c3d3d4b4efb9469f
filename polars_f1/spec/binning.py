"""Binning and quantisation of scores, as elementwise expressions that stream."""

import math
from collections.abc import Iterable
from itertools import pairwise
from numbers import Integral, Real

import polars as pl

from polars_f1.errors import InputError

CELLS_PER_EDGE = 4
DEFAULT_SCORE_BITS, MIN_SCORE_BITS, MAX_SCORE_BITS = 12, 2, 24
# On smooth scores, the error bound of ROC AUC is about this value divided by 2^bits.
ROC_ERROR_SCALE = 0.2
# Binning a stored column keeps the whole numbers up to this magnitude, which may be labels.
MAX_FLOAT_LABEL = 2**16
# The column that marks a counts table as binned. It holds the significant bits of the scores.
STORED_SCORE_BITS = "confusion_score_bits"
MAX_BINS = 200


def search_sorted_edges(value: pl.Expr, edges: pl.Series) -> pl.Expr:
    """The number of ascending `edges` that are at most `value`, which has their dtype.

    A uniform grid narrows a binary search to the edges in the cell of `value`. If the edges are
    evenly spaced, a cell has at most one.
    """
    float_edges = edges.cast(pl.Float64)
    finite_edges = float_edges.filter(float_edges.is_finite()).to_list() or [0.0]
    min_edge, max_edge = float(finite_edges[0]), float(finite_edges[-1])
    cell_count = CELLS_PER_EDGE * len(edges)
    scale = cell_count / (max_edge - min_edge) if max_edge > min_edge else 1.0
    scale = scale if 0 < scale < math.inf else 1.0

    def compute_cell_index(number: pl.Expr) -> pl.Expr:
        return ((number.cast(pl.Float64) - min_edge) * scale).clip(0, cell_count).cast(pl.UInt32)

    edge_cells = edges.to_frame().select(compute_cell_index(pl.first())).to_series()
    cell_offsets = edge_cells.search_sorted(pl.Series(range(cell_count + 1), dtype=pl.UInt32))
    max_edges_per_cell = len(edge_cells.filter(edge_cells == edge_cells.mode()[0]))
    edge_list = pl.lit(edges.to_list(), pl.List(edges.dtype))

    def advance_search(number: pl.Expr, edge_count: pl.Expr, stride: int) -> pl.Expr:
        edge = edge_list.list.get(edge_count + (stride - 1), null_on_oob=True)
        return edge_count + (number >= edge).fill_null(False).cast(pl.UInt32) * stride

    offset_list = pl.lit(cell_offsets.to_list(), pl.List(pl.UInt32))
    edge_count = offset_list.list.get(compute_cell_index(value))
    if max_edges_per_cell == 1:
        return advance_search(value, edge_count, 1)
    # Each step reads the previous one twice. Struct fields avoid exponential expression growth.
    state = pl.struct(value=value, edge_count=edge_count)
    for power in reversed(range(max_edges_per_cell.bit_length())):
        state = state.struct.with_fields(
            edge_count=advance_search(pl.field("value"), pl.field("edge_count"), 2**power)
        )
    return state.struct.field("edge_count")


def parse_score_bits(approximate: object) -> int | None:
    """The significant bits of a score that `approximate` keeps, or None for exact scores."""
    if isinstance(approximate, bool):
        return DEFAULT_SCORE_BITS if approximate else None
    if not (isinstance(approximate, Real) and 0 < float(approximate) < 1):
        raise InputError(
            "approximate must be True, False or an error above 0 and below 1, such as 0.001, "
            f"not {approximate!r}."
        )
    bits = round(math.log2(ROC_ERROR_SCALE) - math.log2(approximate))
    return min(max(bits, MIN_SCORE_BITS), MAX_SCORE_BITS)


def quantize_stored_score(score: pl.Expr, bits: int) -> pl.Expr:
    """`quantize_score` for a float column that may hold labels. It is monotonic too."""
    number, quantized = score.cast(pl.Float64), quantize_score(score, bits)
    return (
        pl.when(number.abs() <= MAX_FLOAT_LABEL)
        .then(quantized.clip(number.floor(), number.ceil()))
        .otherwise(quantized)
    )


def quantize_score(score: pl.Expr, bits: int) -> pl.Expr:
    """Truncate `score`, or in [0.5, 1] its distance from 1, to `bits` significant bits.

    This is monotonic and idempotent, so stored counts of quantized scores can be merged.
    """
    return decode_bin_key(encode_bin_key(score, bits))


def get_far_bin_edge(score: pl.Expr, bits: pl.Expr) -> pl.Expr:
    """The other end of the interval of scores that `quantize_score` maps to `score`."""
    return score + (score - (score >= 0.5).cast(pl.Float64)) * 2.0 ** (1 - bits)


def encode_bin_key(score: pl.Expr, bits: int) -> pl.Expr:
    """The bin as an Int64: the truncated Float64, whose last bit says if it is relative to 1."""
    number = score.cast(pl.Float64)
    is_near_one = (number >= 0.5) & (number <= 1)
    offset = (number - is_near_one.cast(pl.Float64)).reinterpret(dtype=pl.Int64)
    mask: int = -(2 ** (53 - bits))
    return (offset & mask) | is_near_one.cast(pl.Int64)


def decode_bin_key(key: pl.Expr) -> pl.Expr:
    return (key & -2).reinterpret(dtype=pl.Float64) + (key & 1).cast(pl.Float64)


def assign_bin(probability: pl.Expr, edges: pl.Series) -> pl.Expr:
    """The bin index. Bins are right-closed, as in scikit-learn, and the first also includes 0."""
    if len(edges) == 2:
        return (probability > 1).cast(pl.UInt32)
    inner_edges = -edges[1:-1].reverse()
    return len(inner_edges) - search_sorted_edges(-probability.cast(pl.Float64), inner_edges)


def parse_bin_edges(bins: object) -> pl.Series:
    """The bin edges, from a number of equal-width bins on [0, 1] or from explicit edges."""
    if isinstance(bins, Integral) and 1 <= bins <= MAX_BINS:  # type: ignore[operator]
        return pl.Series([index / int(bins) for index in range(int(bins) + 1)])
    edges = list(bins) if isinstance(bins, Iterable) else []
    is_valid = 2 <= len(edges) <= MAX_BINS + 1 and all(isinstance(edge, Real) for edge in edges)
    is_valid = is_valid and all(low < high for low, high in pairwise(edges))
    if not is_valid or (edges[0], edges[-1]) != (0, 1):
        raise InputError(
            f"bins must be a number from 1 to {MAX_BINS}, or edges that increase from 0 to 1, "
            f"not {bins!r}."
        )
    return pl.Series(list(map(float, edges)))
