"""Measure time and memory. Calls are interleaved, so that noise affects them equally."""

import gc
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import numpy as np

COMMAND = str(Path(sys.executable).with_name("polars-f1"))
SECONDS_PER_CALL, MAX_ROUNDS = 0.6, 25
PRINT_PEAK_MEMORY = "\nprint(next(l for l in open('/proc/self/status') if 'VmHWM' in l).split()[1])"


def time_calls(calls):
    """Return each call's minimum time in seconds. Results other than None must be equal."""
    best, spent, expected = {}, dict.fromkeys(calls, 0.0), None
    gc.collect()
    for round_index in range(MAX_ROUNDS):
        for name, call in calls.items():
            if spent[name] > (SECONDS_PER_CALL if round_index > 2 else 6 * SECONDS_PER_CALL):
                continue
            start = perf_counter()
            result = call()
            seconds = perf_counter() - start
            best[name], spent[name] = min(seconds, best.get(name, seconds)), spent[name] + seconds
            if result is not None and not round_index and len(calls) > 1:
                expected = result if expected is None else expected
                np.testing.assert_allclose(result, expected, rtol=1e-4, err_msg=name)
    return best


def build_collect_call(query):
    """Return a call that collects `query()` and returns None, so no result is compared."""

    def run_once():
        query().lazy().collect()

    return run_once


def build_command_call(*arguments):
    def run_once():
        subprocess.run(list(map(str, arguments)), check=True, stdout=subprocess.DEVNULL)

    return run_once


def measure_peak_megabytes(program, **environment):
    """Return the peak RSS of `program` in a new interpreter, imports included. Linux only."""
    program = f"import polars as pl, polars_f1\n{program}{PRINT_PEAK_MEMORY}"
    output = subprocess.check_output([sys.executable, "-c", program], env=os.environ | environment)
    return int(output.split()[-1]) / 1024


def format_scan_source(path, times):
    """Return Python source that scans `path` repeated `times` times."""
    return f"pl.scan_parquet([{str(path)!r}] * {times}).metrics"
