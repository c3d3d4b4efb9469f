"""Unweighted label metrics are bit-identical across row orders and thread counts."""

import os
import subprocess
import sys
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]
PROGRAM = """
import hashlib, sys
import polars as pl
import polars_f1
from support.logs import generate_random_log

log = generate_random_log(60_000, classes=1000)
log = log.sample(fraction=1, shuffle=True, seed=int(sys.argv[1]))
log = pl.concat(log.iter_slices(7000), rechunk=False).lazy().metrics
sets = [pl.concat_list(pl.col(name) % 7, pl.col(name) % 5 + 7, 20) for name in "yp"]
metrics = ["f1_macro", "precision_weighted", "mcc", "balanced_accuracy"]
for table in [
    log.summary("y", "p", metrics=metrics),
    log.summary("y", "p", metrics=metrics, by="seg", ci=0.9),
    log.report("y", "p", ci=0.9),
    log.compare("y", "p", "q", metrics=[*metrics, "f1_each"]),
    log.report(*sets, ci=0.9),
    log.summary(*sets, metrics="f1_samples"),
    log.worst_slices("y", "p", among=["seg", "s"]),
]:
    print(hashlib.sha256(table.collect().write_json().encode()).hexdigest())
"""


def test_results_are_identical_across_thread_counts():
    def compute_digests(threads):
        environment = os.environ | {
            "POLARS_MAX_THREADS": str(threads),
            "PYTHONPATH": str(TESTS_DIRECTORY),
        }
        command = [sys.executable, "-c", PROGRAM, str(threads)]
        return subprocess.check_output(command, env=environment, cwd=TESTS_DIRECTORY.parent).split()

    assert compute_digests(1) == compute_digests(3) == compute_digests(8)
