"""Hypothesis strategies and seeded generators for prediction logs."""

import math

import numpy as np
import polars as pl
from hypothesis import strategies as st

WEIGHTS = st.sampled_from([0.0, 0.1, 0.25, 1.0, 3.0, 7.7])


def make_nullable(values):
    return st.one_of(values, values, values, st.none())


@st.composite
def generate_frames(draw, min_size=1, max_size=24, **columns):
    """`columns` maps each name to its dtype and a strategy for its values."""
    row = st.tuples(*(values for _, values in columns.values()))
    rows = draw(st.lists(row, min_size=min_size, max_size=max_size))
    return pl.DataFrame(rows, {name: dtype for name, (dtype, _) in columns.items()}, orient="row")


def generate_logs(missing=True, classes=4, **more):
    label = st.integers(0, classes - 1)
    label = (pl.Int64, make_nullable(label) if missing else label)
    segment = (pl.String, make_nullable(st.sampled_from("uv")))
    return generate_frames(y=label, p=label, q=label, seg=segment, w=(pl.Float64, WEIGHTS), **more)


def generate_random_log(rows, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=rows)

    def predict_labels(accuracy):
        return np.where(rng.random(rows) < accuracy, truth, rng.integers(classes, size=rows))

    return pl.DataFrame(
        {
            "y": truth,
            "p": predict_labels(0.7),
            "q": predict_labels(0.8),
            "seg": rng.choice(["u", "v", "w"], rows),
            "w": rng.lognormal(size=rows),
            "s": (rng.random(rows) + (truth == 1) / 2).round(2),
        }
    )


EXTREME_SCORES = [
    (
        pl.Float64,
        [0.1, 0.1 + 1e-16, 0.3, 0.7, -0.0, 0.0, -35.5, 1e300, math.inf, -math.inf, math.nan],
    ),
    (pl.Float32, [0.1, 0.3, 0.7, 0.9, math.nan]),
    (pl.Int64, [-3, 0, 1, 2**62, 2**62 + 1]),
    (pl.UInt8, [0, 1, 255]),
]
EXTREME_SCORE_LOGS = st.one_of(
    generate_frames(
        y=(pl.Int8, make_nullable(st.integers(0, 1))),
        s=(dtype, make_nullable(st.sampled_from(values))),
        seg=(pl.String, make_nullable(st.just("u"))),
        w=(pl.Float64, WEIGHTS),
    )
    for dtype, values in EXTREME_SCORES
)
