"""Measurements and their performance goals."""

from typing import NamedTuple

from benchmarks.measure import time_calls

ROW_COUNT = 20_000_000


class Measurement(NamedTuple):
    work: str
    measure: str
    value: float
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_met(self):
        return (self.at_least or 0) <= self.value <= (self.at_most or float("inf"))


def measure_speedup(work, own_call, peer_calls, at_least):
    """Measure the speedup of `own_call` over the fastest of `peer_calls`."""
    seconds = time_calls({"ours": own_call, **peer_calls})
    best = min(peer_calls, key=seconds.get)
    measure = f"speed over {best} ({seconds['ours'] * 1000:,.1f} ms)"
    return Measurement(work, measure, seconds[best] / seconds["ours"], at_least=at_least)


def measure_time_ratio(work, own_call, name, baseline_call, at_most):
    """Measure the time of `own_call` divided by that of `baseline_call`."""
    seconds = time_calls({"ours": own_call, name: baseline_call})
    measure = f"time over {name} ({seconds['ours'] * 1000:,.1f} ms)"
    return Measurement(work, measure, seconds["ours"] / seconds[name], at_most=at_most)
