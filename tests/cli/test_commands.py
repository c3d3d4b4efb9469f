"""The command gives the methods' tables, and is safe with what it writes."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from support.assertions import assert_frames_close
from support.logs import generate_random_log

from polars_f1 import (
    Metrics,
    count_files,
    cube,
    format_report,
    html_report,
    rollup,
    to_label,
    trailing,
)
from polars_f1.cli.commands import COMMANDS
from polars_f1.cli.main import main
from polars_f1.cli.options import METHOD_OPTIONS

COMMAND = str(Path(sys.executable).with_name("polars-f1"))
START = datetime(2027, 1, 1, tzinfo=UTC)
LOG = generate_random_log(400).with_columns(
    b=(pl.col("y") == 1).cast(pl.Int64),
    sign=pl.when(pl.col("y") == 1).then(1).otherwise(-1).cast(pl.Int64),
    word=pl.format("class {}", "y"),
    chance=pl.col("s") / 2,
    s32=pl.col("s").cast(pl.Float32),
    ts=pl.Series([START + timedelta(hours=hour) for hour in range(400)]),
)
CALLS = {
    "explain-change y p --between seg --reference u --among b,q --metric mcc --top 2": lambda m: (
        m.explain_change(
            "y", "p", between="seg", reference="u", among=["b", "q"], metric="mcc", top=2
        )
    ),
    "explain-change y p --between b --reference 0 --by seg --weight w": lambda m: m.explain_change(
        "y", "p", between="b", reference=0, by="seg", weight="w"
    ),
    "gaps y p --between seg --reference u --cluster ts": lambda m: m.gaps(
        "y", "p", between="seg", reference="u", cluster="ts"
    ),
    "gaps y p --between b --reference 0 --by seg": lambda m: m.gaps(
        "y", "p", between="b", reference=0, by="seg"
    ),
    "gaps y p --between ts --time ts --every 1w --reference 2027-01-04": lambda m: m.gaps(
        "y", "p", between=pl.col("ts").dt.truncate("1w"), reference=START + timedelta(days=3)
    ),
    "check y p --between seg --at-least accuracy_ratio=0.1": lambda m: m.check(
        "y", "p", between="seg", at_least={"accuracy_ratio": 0.1}
    ),
    "summary y p --by seg,b --by q": lambda m: m.summary("y", "p", by=["seg", "b", "q"]),
    "summary y p --rollup seg,b": lambda m: m.summary("y", "p", by=rollup("seg", "b")),
    "gaps y p --between seg,b --reference u,0": lambda m: m.gaps(
        "y", "p", between=["seg", "b"], reference=["u", 0]
    ),
    "check y p --between seg,b --at-least accuracy_ratio=0.01": lambda m: m.check(
        "y", "p", between=["seg", "b"], at_least={"accuracy_ratio": 0.01}
    ),
    "compare y p [q,b]": lambda m: m.compare("y", "p", ["q", "b"]),
    "compare b s [s32,chance] --threshold 0.4": lambda m: m.compare(
        "b", "s", ["s32", "chance"], threshold=0.4
    ),
    "worst-slices y p --among seg --metric recall --pos-label 2 --weight w": lambda m: (
        m.worst_slices("y", "p", among="seg", metric="recall", pos_label=2, weight="w")
    ),
    "auc b s --approximate --by seg": lambda m: m.auc("b", "s", approximate=True, by="seg"),
    "summary b s --metric roc_auc --approximate 0.01": lambda m: m.summary(
        "b", "s", metrics="roc_auc", approximate=0.01
    ),
    "summary b s --metric roc_auc,f1 --threshold 0.3 --approximate": lambda m: m.summary(
        "b", "s", metrics=["roc_auc", "f1"], threshold=0.3, approximate=True
    ),
    "report y p --by seg --label 2 --label 0 --metric f1,tp --ci 0.9 --weight w": lambda m: (
        m.report("y", "p", by="seg", labels=[2, 0], metrics=["f1", "tp"], ci=0.9, weight="w")
    ),
    "report y p --rollup seg --rollup b --count q": lambda m: m.report(
        "y", "p", by=rollup("seg", "b"), count="q"
    ),
    "summary b s32 --threshold 0.7 --metric fbeta --beta 2 --cube seg": lambda m: m.summary(
        "b", to_label("s32", 0.7), metrics="fbeta", beta=2, by=cube("seg")
    ),
    "summary sign s --threshold 0.7": lambda m: m.summary("b", to_label("s", 0.7)),
    "report word s --threshold w --pos-label 'class 1'": lambda m: m.report(
        "word", "s", threshold="w", pos_label="class 1"
    ),
    "compare sign s w --threshold s=0.7,w=2": lambda m: m.compare(
        "sign", "s", "w", threshold={"s": 0.7, "w": 2}
    ),
    "summary word s --threshold 0.7 --pos-label 'class 1' --metric f1": lambda m: m.summary(
        "b", to_label("s", 0.7), metrics="f1"
    ),
    "summary y p --time ts --every 1w": lambda m: m.summary(
        "y", "p", by=pl.col("ts").dt.truncate("1w")
    ),
    "summary y p --time ts --period 7d --by seg --zero-division 1": lambda m: m.summary(
        "y", "p", by=[trailing("ts", every="1d", period="7d"), "seg"], zero_division=1
    ),
    "report a=b,c=b a=s,c=w --threshold 1": lambda m: m.report(
        {"a": "b", "c": "b"}, {"a": to_label("s", 1), "c": to_label("w", 1)}
    ),
    "confusion-matrix b 0=s,1=w --argmax --normalize true": lambda m: m.confusion_matrix(
        "b", to_label({0: "s", 1: "w"}), normalize="true"
    ),
    "counts y p --by seg --weight w": lambda m: m.counts("y", "p", by="seg", weight="w"),
    "compare y p q --metric recall_each": lambda m: m.compare("y", "p", "q", metrics="recall_each"),
    "worst_slices y p --among seg --among q --top 3 --min_support 5": lambda m: m.worst_slices(
        "y", "p", among=["seg", "q"], top=3, min_support=5
    ),
    "check y q --baseline p --at-least f1_macro=-0.1": lambda m: m.check(
        "y", "q", baseline="p", at_least={"f1_macro": -0.1}
    ),
    "threshold-curve b s32 --thresholds 0.7,0.1 --threshold 9": lambda m: m.threshold_curve(
        "b", "s32", thresholds=[0.7, 0.1, 9]
    ),
    "threshold-curve b w --threshold 1 --weight w": lambda m: m.threshold_curve(
        "b", "w", thresholds=[1], weight="w"
    ),
    "threshold-curve b b --threshold 0.5": lambda m: m.threshold_curve("b", "b", thresholds=[0.5]),
    "best-threshold y s --pos-label 1 --at-most fpr=0.1": lambda m: m.best_threshold(
        "y", "s", pos_label=1, at_most={"fpr": 0.1}
    ),
    "summary b chance --metric roc_auc,ece,f1 --threshold s --bins 5 --ci 0.9": lambda m: m.summary(
        "b", "chance", metrics=["roc_auc", "ece", "f1"], threshold="s", bins=5, ci=0.9
    ),
    "check b chance --baseline s --at-least roc_auc_low=-0.99": lambda m: m.check(
        "b", "chance", baseline="s", at_least={"roc_auc_low": -0.99}
    ),
    "summary y 0=s,1=w,2=s,3=s --metric top_k_accuracy,accuracy --k 3": lambda m: m.summary(
        "y", {0: "s", 1: "w", 2: "s", 3: "s"}, metrics=["top_k_accuracy", "accuracy"], k=3
    ),
    "auc b w --approximate --by seg": lambda m: m.auc("b", "w", approximate=True, by="seg"),
    "calibration b chance --bins 0,0.5,1": lambda m: m.calibration("b", "chance", bins=[0, 0.5, 1]),
    "best-threshold b s --cost fp=2,fn=w": lambda m: m.best_threshold(
        "b", "s", cost={"fp": 2, "fn": "w"}
    ),
    "auc y 0=s,1=w,2=s,3=s": lambda m: m.auc("y", {0: "s", 1: "w", 2: "s", 3: "s"}),
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_parquet("log.parquet")


def run_command(line, status=0):
    result = CliRunner().invoke(main, line)
    assert result.exit_code == status, result.output
    assert "Traceback" not in result.output
    return result


def test_every_method_has_a_command_with_an_example():
    methods = {
        name.replace("_", "-")
        for name, value in vars(Metrics).items()
        if name[0] != "_" and callable(value)
    }
    assert set(COMMANDS) == {*methods, "html"}
    for name in COMMANDS:
        assert f"polars-f1 {name} logs/" in run_command(f"{name} --help").stdout
    assert run_command("--version").stdout.startswith("polars-f1, version 0.")


@pytest.mark.parametrize("name", COMMANDS)
def test_every_keyword_parameter_has_an_option(name):
    parameters = COMMANDS[name].parameters
    keywords = {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}
    assert keywords - {"source"} <= set(METHOD_OPTIONS)


@pytest.mark.parametrize("name", ["check", "auc", "html"])
def test_help_groups_the_options(name):
    lines = run_command(f"{name} --help").stdout.splitlines()
    headings = [line for line in lines if line.endswith(":") and not line.startswith(" ")]
    assert headings == ["Columns:", "Slices:", "Metrics:", "Reading:", "Output:"]


@pytest.mark.parametrize("source", ["log.parquet", "log.csv"])
@pytest.mark.parametrize("line", CALLS)
def test_a_command_gives_its_methods_table(line, source):
    LOG.write_csv("log.csv")
    name, arguments = line.split(" ", 1)
    assert run_command(f"{name} {source} {arguments} --output out.parquet").output == ""
    assert_frames_close(pl.read_parquet("out.parquet"), CALLS[line](LOG.metrics))
    assert run_command(f"{name} {source} {arguments}").stdout.strip()


def test_stored_daily_counts_are_valid_input():
    run_command("counts log.parquet y p --time ts -o daily.parquet")
    stored = run_command("summary daily.parquet y p --time ts_1d --period 3d --format csv").stdout
    rows = run_command("summary log.parquet y p --time ts --period 3d --format csv").stdout
    assert_frames_close(
        pl.read_csv(stored.encode()).rename({"ts_1d": "ts"}), pl.read_csv(rows.encode())
    )


def test_times_that_parquet_holds_as_text():
    LOG.cast({"ts": pl.String}).write_parquet("text.parquet")
    line = "confusion-matrix {}.parquet y p --time ts --format csv"
    assert run_command(line.format("text")).stdout == run_command(line.format("log")).stdout


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json"])
def test_counts_that_the_command_wrote_are_read_back(suffix):
    run_command(f"counts log.parquet word b --weight w --output counts.{suffix}")
    assert_frames_close(
        count_files(f"counts.{suffix}", "word", "b"), LOG.metrics.counts("word", "b", weight="w")
    )


def test_text_html_and_json_output():
    report = LOG.metrics.report("y", "p").collect()
    assert run_command("report log.parquet y p").stdout == format_report(report, 3)
    rows = json.loads(run_command("report log.parquet y p --format json").stdout)
    assert_frames_close(pl.DataFrame(rows, report.schema), report)
    run_command("html log.parquet y p --by seg -o page.html")
    assert Path("page.html").read_text() == html_report(
        LOG, "y", "p", by="seg", source="log.parquet"
    )


def test_a_failed_check_exits_with_1_and_still_gives_its_table():
    result = run_command(
        "check log.parquet y p --by seg --at-least f1_macro=0.99 --format csv", status=1
    )
    assert result.stdout.count("false") == 3
    assert "seg='u': f1_macro is 0." in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("report nowhere y p", "matches no file"),
        ("gaps log.parquet y p", "Missing option '--between'"),
        ("explain-change log.parquet y p --between seg", "Missing option '--reference'"),
        ("explain-change log.parquet y p --between seg --reference u --metric brier", "of scores"),
        ("worst-slices log.parquet y p --among s --ranges s", "--ranges bins 's'"),
        ("worst-slices log.parquet y p --weight w --ranges w", "--ranges bins 'w'"),
        ("counts log.parquet y p --ranges y", "--ranges bins 'y'"),
        ("worst-slices log.parquet y p", "Missing option '--among'"),
        ("gaps log.parquet y p --between seg,b --reference u", "each of the 2 keys"),
        ("report log.parquet y p --by seg,nope", "no column 'nope'"),
        ("report log.parquet y p --join-type full", "Name the files with --join"),
        ("report log.parquet y p --keep-last ts", "Name the files with --join"),
        ("report log.parquet y", "An argument is missing"),
        ("report log.parquet y nope", "log.parquet: there is no column 'nope'"),
        ("report log.parquet y s", "scores, not labels. Convert them with --threshold 0.5."),
        ("report log.parquet y p --metric f2", "Unknown metric"),
        ("report log.parquet y p --label cat", "cannot be a label"),
        ("report log.parquet y p --pos-label 1", "only with --threshold"),
        ("report log.parquet y p --period 7d", "need --time"),
        ("report log.parquet y p --time seg", "must hold dates, but holds 'u'"),
        ("report log.parquet y p --time q", "need a Date"),
        ("report log.parquet y 0=s,1=w --argmax", "no score column for 2, 3"),
        ("report log.parquet y p --time ts_1w --every 1mo", "do not make up"),
        ("report log.parquet y p --time ts_7d --every 1w", "do not make up"),
        ("report log.parquet y p --time ts_1w --every 14d", "do not make up"),
        ("counts . y p -o counts.parquet", "count twice"),
        ("report log.parquet y p --argmax", "CLASS=COLUMN"),
        ("summary log.parquet y p --metric f1", "Name it with --pos-label, or"),
        ("summary log.parquet y s --threshold 0.5", "--pos-label"),
        ("summary log.parquet word s --threshold 0.5 --pos-label cat", "occurs nowhere"),
        ("auc log.parquet b word", "must hold numbers"),
        ("check log.parquet y p --at-least 0.8", "NAME=VALUE"),
        ("check log.parquet y p --at-least f1_macro=high", "not a valid float"),
        ("report log.parquet y p -o ./log.parquet", "one of the inputs"),
        ("report log.parquet y p -o out.xlsx", "cannot write .xlsx"),
        ("report log.parquet y p -o out.csv --format json", "named as csv"),
        ("report log.parquet b word --threshold 0.5", "'word' is String, but must hold numbers"),
        ("report log.parquet y p -o no/out.csv", "no directory"),
    ],
)
def test_usage_errors_exit_with_2(line, message):
    result = run_command(line, status=2)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(("fault", "status"), [(OSError("disk full"), 2), (KeyboardInterrupt, 130)])
def test_a_failed_write_preserves_existing_output(monkeypatch, fault, status):
    def write_half(_, path):
        Path(path).write_text("half")
        raise fault

    Path("out.parquet").write_text("old")
    monkeypatch.setattr(pl.DataFrame, "write_parquet", write_half)
    run_command("report log.parquet y p -o out.parquet", status)
    assert Path("out.parquet").read_text() == "old"
    assert sorted(os.listdir()) == ["log.parquet", "out.parquet"]


def test_input_aliases_are_detected_and_output_permissions_preserved():
    Path("link.parquet").symlink_to("log.parquet")
    run_command("report log.parquet y p -o link.parquet", status=2)
    Path("out.csv").touch(mode=0o600)
    run_command("report log.parquet y p -o out.csv")
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600


LABELS = ["\x1b]0;x\x07\x9b", "=1+1", " @cmd", "-1", "[red]a|b\n<i>", "_x_ y_z"]


def run_in_terminal(*arguments, until=None):
    """All that the command shows. It is interrupted once that holds `until`."""
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen(
        [COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment
    ) as p:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as screen, suppress(OSError):
            while chunk := screen.read(4096):
                shown += chunk
                if until and until.encode() in shown:
                    p.send_signal(signal.SIGINT)
                    until = None
    return p.returncode, shown.decode()


def test_labels_stay_text_in_every_format():
    pl.DataFrame({"=k": LABELS, "y": 1}).write_parquet("odd.parquet")
    line = ["summary", "odd.parquet", "y", "y", "--by", "=k", "--format"]
    first_cells = [row[0] for row in csv.reader(io.StringIO(run_command([*line, "csv"]).stdout))]
    assert {"'=k", "'=1+1", "' @cmd", "-1"} < set(first_cells)
    assert [row["=k"] for row in json.loads(run_command([*line, "json"]).stdout)] == sorted(LABELS)
    markdown = run_command([*line, "markdown"]).stdout
    assert len(markdown.splitlines()) == len(LABELS) + 2
    assert r"| \[red\]a\|b\\n\<i\> |" in markdown
    assert r"| \_x\_ y_z |" in markdown
    for format in ("table", "csv", "json"):
        _, shown = run_in_terminal(*line, format)
        assert not {"\x07", "\x9b"} & set(shown)
        assert "[red]a|b" in shown


def test_progress_bar_and_interruption():
    Path("logs").mkdir()
    for number in range(3000):
        Path(f"logs/{number}.csv").write_text("y,p\n1,1\n")
    status, shown = run_in_terminal("report", "logs", "y", "p", until="Counting")
    assert (status, "Interrupted." in shown, "Traceback" in shown) == (130, True, False)


def test_a_closed_pipe_is_no_error():
    generate_random_log(50_000).write_parquet("log.parquet")
    line = f"{COMMAND} threshold-curve log.parquet y w --pos-label 1 | head -1"
    result = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert (result.stdout.split()[:2], result.stderr) == (["label", "threshold"], "")
