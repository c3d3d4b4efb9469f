"""Other libraries, each at its fastest documented settings.

Each takes a frame and returns a call, so that converting the data is timed only where it is read
from a file. A call returns F1, summed over the slices: macro, or that of True.
"""

from functools import partial

import numpy as np
import polarbearings
import polars as pl
import polars_ds
import pycm
import rapidstats
import torch
from fairlearn.metrics import MetricFrame
from sklearn import config_context
from sklearn.metrics import f1_score, precision_recall_fscore_support
from torchmetrics.functional import classification as torchmetrics


def is_binary(frame):
    return frame["y"].dtype == pl.Boolean


def compute_f1(tp, fp, fn):
    return 2 * tp / (2 * tp + fp + fn)


def wrap_per_slice(score, convert=pl.Series.to_numpy):
    """Adapt a library without group-by support: call `score` once per slice."""

    def prepare_call(frame):
        def extract_arrays(part):
            return [convert(part[name]) for name in ("y", "p", "w") if name in part]

        if "seg" in frame:
            return lambda: sum(score(*extract_arrays(part)) for part in frame.partition_by("seg"))
        ready = extract_arrays(frame)
        return lambda: score(*ready)

    return prepare_call


def wrap_expression(counts):
    def prepare_call(frame):
        lazy, cells = frame.lazy(), counts("w" if "w" in frame else None).alias("cells")
        table = lazy.group_by("seg").agg(cells) if "seg" in frame else lazy.select(cells)
        f1 = compute_f1(*map(pl.col, ("tp", "fp", "fn"))).fill_nan(0).sum()
        return lambda: table.unnest("cells").select(f1).collect().item()

    return prepare_call


def run_scikit_learn(y, p, w=None):
    """One call gives each class's metrics, where `classification_report` counts four times."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        f1 = precision_recall_fscore_support(y, p, sample_weight=w, zero_division=0)[2]
    return f1[-1] if y.dtype == bool else f1.mean()


def run_torchmetrics(y, p, classes):
    if y.dtype == torch.bool:
        tp, fp, _, fn, _ = torchmetrics.binary_stat_scores(p, y, validate_args=False)
        return compute_f1(tp, fp, fn).item()
    sums = torchmetrics.multiclass_stat_scores(p, y, classes, average=None, validate_args=False)
    tp, fp, _, fn, _ = sums.T
    return compute_f1(tp, fp, fn).nanmean().item()


def prepare_bincount(frame):
    """The counts alone, of labels and keys that are small integers already. None for others."""
    columns = frame.select(pl.exclude("w"))
    is_coded = all(each.dtype.is_integer() or each.dtype == pl.Boolean for each in columns)
    if not is_coded or frame["p"].has_nulls():
        return None
    sizes = [int(column.max()) + 1 for column in columns]
    if np.prod(sizes) > 10**7:
        return None
    first, *others = (column.to_numpy() for column in columns)
    weights = frame["w"].to_numpy() if "w" in frame else None

    def run_bincount():
        codes = first.astype(np.int64)
        for column, size in zip(others, sizes[1:], strict=True):
            codes *= size
            codes += column
        np.bincount(codes, weights)

    return run_bincount


def run_rapidstats(y, p, w=None):
    return np.nan_to_num(rapidstats.metrics.confusion_matrix(y, p, sample_weight=w).fbeta)


def run_pycm(y, p):
    matrix = pycm.ConfusionMatrix(y, p)
    return matrix.F1[max(matrix.classes)] if y.dtype == bool else matrix.F1_Macro


def prepare_fairlearn(frame):
    average = "binary" if is_binary(frame) else "macro"
    y, p, seg = (frame[name].to_numpy() for name in ("y", "p", "seg"))

    def score_slice(y, p):
        return f1_score(y, p, average=average)

    return lambda: MetricFrame(
        metrics=score_slice, y_true=y, y_pred=p, sensitive_features=seg
    ).by_group.sum()


def select_peers(frame):
    """Return the libraries that support `frame` within reasonable time and memory."""
    binary, integers = is_binary(frame), frame["y"].dtype.is_integer()
    classes, plain = frame["y"].n_unique(), "w" not in frame
    slices = frame["seg"].n_unique() if "seg" in frame else 1
    if frame["p"].has_nulls():
        return {}
    square = plain and (binary or (integers and frame["y"].max() < 1000))
    largest = int(max(frame["y"].max(), frame["p"].max(), 1)) if square else 0
    as_numbers = pl.col("y").cast(pl.UInt32), pl.col("p").cast(pl.Float64)
    peers = {
        "scikit-learn": slices <= 100 and wrap_per_slice(run_scikit_learn),
        "torchmetrics": square
        and slices <= 1000
        and wrap_per_slice(partial(run_torchmetrics, classes=largest + 1), pl.Series.to_torch),
        "rapidstats": binary
        and slices <= 1000
        and wrap_per_slice(run_rapidstats, lambda series: series),
        "polarbearings": binary
        and wrap_expression(lambda w: polarbearings.confusion_matrix("y", "p", weight=w)),
        "polars-ds": binary
        and plain
        and slices == 1
        and wrap_expression(lambda _: polars_ds.query_confusion_matrix(*as_numbers)),
        "PyCM": plain and slices == 1 and classes <= 100 and wrap_per_slice(run_pycm),
        "fairlearn": plain and 1 < slices <= 100 and prepare_fairlearn,
    }
    return {name: prepare for name, prepare in peers.items() if prepare}
