"""Synthetic prediction logs with an accuracy of about 80%."""

import numpy as np
import polars as pl

LONG_NAME = "department/aisle/shelf/product category {}"


def generate_log(rows, classes=10, slices=0, skewed=False, seed=0):
    rng = np.random.default_rng(seed)

    def draw_labels():
        return rng.zipf(1.5, rows) % classes if skewed else rng.integers(classes, size=rows)

    truth = draw_labels()
    columns = {"y": truth, "p": np.where(rng.random(rows) < 0.8, truth, draw_labels())}
    return pl.DataFrame(columns | ({"seg": rng.integers(slices, size=rows)} if slices else {}))


def format_labels(frame, template="class {}"):
    labels = (pl.format(template, name).alias(name) for name in "yp")
    keys = [pl.format("segment {}", "seg").alias("seg")] if "seg" in frame else []
    return frame.with_columns(*labels, *keys)


def generate_uniform(rows, seed):
    return pl.Series(np.random.default_rng(seed).random(rows))


def generate_keys(rows, **sizes):
    rng = np.random.default_rng(1)
    return pl.DataFrame({name: rng.integers(size, size=rows) for name, size in sizes.items()})


def with_candidate(frame):
    better = generate_uniform(len(frame), 2) < 0.3
    return frame.with_columns(
        q=pl.when(better).then("y").otherwise(pl.col("p").shift(1, fill_value=pl.first("p")))
    )


def generate_score_log(rows, slices=100):
    rng = np.random.default_rng(0)
    truth = rng.random(rows) < 0.3
    scores = (1 / (1 + np.exp(-rng.normal(1.0 * truth)))).astype(np.float32)
    segment = pl.format("segment {}", "seg").alias("seg")
    return generate_keys(rows, seg=slices).select(segment, y=truth, s=scores)


def generate_label_sets(rows, labels=10_000, each=5):
    rng = np.random.default_rng(0)
    truth = rng.integers(labels, size=(rows, each))
    predicted = np.where(
        rng.random(truth.shape) < 0.8, truth, rng.integers(labels, size=truth.shape)
    )
    lists = pl.DataFrame({"y": truth + 2, "p": predicted + 2}).cast(pl.List(pl.Int64))
    return lists.select(pl.all().list.unique())


def generate_tagged_sentences(sentences, length=20, seed=0):
    """IOB2 tags of four types on a sixth of the tokens, of which a tenth are predicted wrongly."""
    rng = np.random.default_rng(seed)
    size = sentences * length
    names = pl.Series(
        ["O", *(f"{p}-{kind}" for kind in ("PER", "LOC", "ORG", "MISC") for p in "BI")]
    )
    truth = np.where(rng.random(size) < 0.11, 1 + 2 * rng.integers(4, size=size), 0)
    before = np.roll(truth, 1)
    truth = np.where((before > 0) & (rng.random(size) < 0.5), before + 1, truth)
    is_wrong = rng.random(size) < np.where(truth > 0, 0.1, 0.005)
    predicted = np.where(is_wrong, rng.integers(9, size=size), truth)
    lists = {
        name: names.gather(tags).reshape((sentences, length)).arr.to_list()
        for name, tags in (("y", truth), ("p", predicted))
    }
    return pl.DataFrame(lists)
