"""Logs for the HTML report, and the text of its pages."""

import re
from html import unescape

import numpy as np
import polars as pl

from benchmarks.simulations.pages import generate_stationary_log


def extract_text(page, section=None):
    page = (
        re.search(f'id="{section}"[^>]*>(.*?)</section>', page, re.DOTALL)[1] if section else page
    )
    page = re.sub("</?(bdi|b)>", "", page)
    return " ".join(unescape(re.sub("(?s)<style>.*</style>|<[^>]*>", " ", page)).split())


def list_kinds(page):
    return [finding["kind"] for finding in page.findings]


def get_finding(page, kind):
    return next(finding for finding in page.findings if finding["kind"] == kind)


def generate_seeded_log(rows=30_000, classes=10, accuracy=0.9):
    return generate_stationary_log(np.random.default_rng(0), rows, classes, accuracy)


def corrupt_predictions(log, condition, proportion=0.2):
    """Make a `proportion` of the predictions wrong where `condition` holds."""
    is_drawn = pl.Series(np.random.default_rng(1).random(len(log)) < proportion)
    return log.with_columns(p=pl.when(condition & is_drawn).then(pl.col("y") ^ 1).otherwise("p"))


def generate_spam_log(rows):
    rng = np.random.default_rng(0)
    is_spam = rng.random(rows) < 0.2
    score = 1 / (1 + np.exp(-rng.normal(3 * is_spam - 3.3)))
    return pl.DataFrame({"y": np.where(is_spam, "spam", "ham"), "s": score})
