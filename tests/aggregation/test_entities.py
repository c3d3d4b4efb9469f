"""Entities against seqeval, and against a brute-force count of spans."""

import random
from collections import Counter
from itertools import product

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from seqeval import scheme as schemes
from seqeval.metrics import classification_report

from benchmarks.simulations.entities import measure_entity_coverage
from polars_f1 import InputError, QualityError, entities, format_report, rollup
from polars_f1._polars import collect_frame

PREFIXES = {None: "BIES", "IOB2": "BI", "IOE2": "IE", "IOBES": "BIES", "BILOU": "BILU"}
TRUE_ENTITIES, PREDICTED_ENTITIES, CANDIDATE_ENTITIES = map(entities, ("gold", "guess", "other"))


def generate_sentences(sentence_count=150, scheme=None, seed=0):
    """Draw tags at random, so that most tag sequences are malformed."""
    rng = random.Random(seed)
    tags = ["O"] * 3 + [f"{p}-{kind}" for p in PREFIXES[scheme] for kind in ("PER", "WORK-OF-ART")]
    truth = [rng.choices(tags, k=rng.randrange(9)) for _ in range(sentence_count)]

    def predict_tags(accuracy):
        return [[t if rng.random() < accuracy else rng.choice(tags) for t in row] for row in truth]

    languages = rng.choices(["de", "en"], k=sentence_count)
    weights = rng.choices([0, 1, 2, 3], k=sentence_count)
    return pl.DataFrame(
        {
            "gold": truth,
            "guess": predict_tags(0.8),
            "other": predict_tags(0.9),
            "lang": languages,
            "n": weights,
        }
    )


def count_class_outcomes(frame, *targets, **options):
    table = collect_frame(frame.metrics.report(*targets, metrics=["tp", "fp", "fn"], **options))
    return {row[0]: row[1:] for row in table.filter(kind="class").drop("kind", "support").rows()}


def is_valid(tags, scheme):
    """Whether every tag other than O is part of an entity in seqeval's strict mode."""
    spans = schemes.Tokens(list(tags), getattr(schemes, scheme)).entities
    return sum(span.end - span.start for span in spans) == sum(tag != "O" for tag in tags)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("scheme", PREFIXES)
@pytest.mark.parametrize("seed", range(3))
def test_equal_to_seqeval(scheme, seed):
    frame = generate_sentences(300, scheme, seed)
    if scheme:
        frame = generate_sentences(2000, scheme, seed)
        frame = frame.filter(pl.Series([is_valid(tags, scheme) for tags in frame["gold"]]))
    strict = {"mode": "strict", "scheme": getattr(schemes, scheme)} if scheme else {}
    lists = frame["gold"].to_list(), frame["guess"].to_list()
    expected = classification_report(*lists, output_dict=True, **strict)
    actual = frame.metrics.report(
        *(entities(c, scheme=scheme) for c in ("gold", "guess"))
    ).collect()
    assert actual.filter(kind="sentences")["support"].to_list() == [len(frame)]
    actual = actual.filter(pl.col("kind") != "sentences")
    assert len(actual) == len(expected)
    for kind, label, *values in actual.rows():
        assert values == pytest.approx(list(expected[label or f"{kind} avg"].values()))


@pytest.mark.parametrize("scheme", ["IOB2", "IOE2", "IOBES", "BILOU"])
def test_strict_scheme_rejects_every_malformed_truth(scheme):
    targets = [entities(name, scheme=scheme) for name in ("gold", "guess")]
    tags = ["O", *(f"{prefix}-A" for prefix in PREFIXES[scheme])]
    for truth in product(tags, [*tags, "I-B"]):
        if not is_valid(truth, scheme):
            frame = pl.DataFrame({"gold": [list(truth)], "guess": [["O", "O"]]})
            with pytest.raises(InputError, match=f"'gold' violate the scheme {scheme}"):
                count_class_outcomes(frame, *targets)


@pytest.mark.parametrize(
    ("scheme", "truth", "message"),
    [
        ("IOBES", [["B-P", "O", "B-L", "E-L"]], "ends with 'B-P'"),
        ("IOB2", [["B-A"], ["I-A"]], "starts with 'I-A'"),
        ("BMES", [["B-A", "M-A"], ["S-A"]], "ends with 'M-A'"),
        ("BMES", [["M-A", "E-A"]], "starts with 'M-A'"),
    ],
)
def test_scheme_violation_names_the_tag(scheme, truth, message):
    frame = pl.DataFrame({"gold": truth, "guess": truth})
    targets = [entities(name, scheme=scheme) for name in frame.columns]
    with pytest.raises(InputError, match=message):
        frame.lazy().metrics.summary(*targets, metrics="recall_micro").collect()


def test_padding_and_missing_rows_do_not_violate_a_scheme():
    frame = pl.DataFrame(
        {"gold": [[-100, 1, -100, 2], None, [], [1, 2]], "guess": [[2, 1, 0, 2], [1], [], None]}
    )
    targets = [entities(name, scheme="IOBES", tags=["O", "B-A", "E-A"]) for name in frame.columns]
    assert count_class_outcomes(frame, *targets) == {"A": (1, 0, 1)}


@pytest.mark.parametrize(("scheme", "reference_scheme"), [(None, None), ("BMES", "IOBES")])
def test_bmes_equals_iobes_with_m_for_i(scheme, reference_scheme):
    iobes = generate_sentences(2000, "IOBES").select("gold", "guess")
    iobes = iobes.filter(pl.Series([is_valid(tags, "IOBES") for tags in iobes["gold"]]))
    long_entity = ["B-X", "I-X", "I-X", "E-X", "S-Y"]
    iobes = iobes.vstack(pl.DataFrame({"gold": [long_entity], "guess": [long_entity]}))
    bmes = iobes.select(pl.all().list.eval(pl.element().str.replace("^I-", "M-")))
    expected = count_class_outcomes(
        iobes, *(entities(name, scheme=reference_scheme) for name in iobes.columns)
    )
    assert (
        count_class_outcomes(bmes, *(entities(name, scheme=scheme) for name in bmes.columns))
        == expected
    )
    assert expected["X"] == expected["Y"] == (1, 0, 0)


def test_entities_do_not_span_rows():
    frame = pl.DataFrame({"gold": [["B-A"], ["I-A"]], "guess": [["B-A"], ["B-A"]]})
    assert count_class_outcomes(frame, TRUE_ENTITIES, PREDICTED_ENTITIES) == {"A": (2, 0, 0)}


def test_counts_are_additive_over_chunks():
    frame = generate_sentences()
    chunked = pl.concat([frame] * 800, rechunk=False).lazy()
    expected = {
        k: tuple(800 * n for n in v)
        for k, v in count_class_outcomes(frame, TRUE_ENTITIES, PREDICTED_ENTITIES).items()
    }
    assert count_class_outcomes(chunked, TRUE_ENTITIES, PREDICTED_ENTITIES) == expected


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Int8, pl.String])
def test_padding_is_skipped_inside_an_entity(dtype):
    frame = pl.DataFrame(
        {
            "gold": [[-100, 1, -100, 2, None, 0], [-100, -100], [1]],
            "guess": [[1, 1, 0, 2, 77, 0], [1, 2], [0]],
        }
    ).cast(pl.List(dtype))
    targets = [entities(name, tags=["O", "B-A", "I-A"]) for name in frame.columns]
    assert count_class_outcomes(frame, *targets) == {"A": (1, 0, 1)}
    summary = frame.metrics.summary(*targets, metrics="accuracy").collect()
    assert summary.row(0) == (0.5, 2, 1, 0)


def test_missing_rows_and_tags():
    frame = pl.DataFrame(
        {
            "gold": [["B-A"], None, ["B-A", "B-A"], ["B-A", "O"], [], []],
            "guess": [["B-A"], ["B-B"], None, ["B-A", None], [], None],
        }
    )
    assert count_class_outcomes(frame, TRUE_ENTITIES, PREDICTED_ENTITIES) == {"A": (1, 0, 3)}
    assert frame.metrics.summary(
        TRUE_ENTITIES, PREDICTED_ENTITIES, metrics="accuracy"
    ).collect().row(0) == (0.4, 4, 1, 3)
    assert count_class_outcomes(frame.clear(), TRUE_ENTITIES, PREDICTED_ENTITIES) == {}
    assert count_class_outcomes(
        frame.head(1).with_columns(guess=None), TRUE_ENTITIES, PREDICTED_ENTITIES
    ) == {"A": (0, 0, 1)}


def test_confusion_matrix_pairs_entities_by_offsets():
    frame = pl.DataFrame(
        {"gold": [["B-A", "B-A", "B-A", "I-A", "O"]], "guess": [["B-A", "B-B", "O", "B-A", "B-B"]]}
    )
    matrix = frame.metrics.confusion_matrix(
        TRUE_ENTITIES, PREDICTED_ENTITIES, normalize="pred"
    ).collect()
    assert matrix.rows() == [
        ("A", "A", 1, 0.5),
        ("A", "B", 1, 0.5),
        ("A", None, 1, 1.0),
        (None, "A", 1, 0.5),
        (None, "B", 1, 0.5),
    ]


@pytest.mark.parametrize("fields", [("start", "end"), ("text",), ()])
def test_spans_match_at_most_once(fields):
    rng = random.Random(1)

    def generate_spans():
        return [
            {"label": rng.choice("ABC"), **{field: rng.randrange(2) for field in fields}}
            for _ in range(rng.randrange(6))
        ]

    frame = pl.DataFrame(
        {name: [generate_spans() for _ in range(200)] for name in ("gold", "guess")}
    )
    expected, same_offset_count = {label: [0, 0, 0] for label in "ABC"}, 0
    for row in frame.rows():
        truth, predicted = (Counter(tuple(span.values()) for span in side) for side in row)
        for outcome, found in enumerate([truth & predicted, predicted - truth, truth - predicted]):
            for span in found.elements():
                expected[span[0]][outcome] += 1
        offsets = [Counter(span[1:] for span in side.elements()) for side in (truth, predicted)]
        same_offset_count += (offsets[0] & offsets[1]).total()
    assert count_class_outcomes(frame, TRUE_ENTITIES, PREDICTED_ENTITIES) == {
        label: tuple(each) for label, each in expected.items()
    }
    matrix = frame.metrics.confusion_matrix(TRUE_ENTITIES, PREDICTED_ENTITIES).collect()
    assert matrix.drop_nulls()["count"].sum() == same_offset_count


def test_spans_match_across_types_and_field_order():
    truth = pl.Series([[{"start": 1, "label": "A"}]] * 2 + [None])
    predicted = pl.Series([[{"label": "A", "start": 1}], None, []]).cast(
        pl.List(pl.Struct({"label": pl.Categorical, "start": pl.UInt8}))
    )
    frame = pl.DataFrame({"gold": truth, "guess": predicted})
    assert count_class_outcomes(frame, TRUE_ENTITIES, PREDICTED_ENTITIES) == {"A": (1, 0, 1)}
    assert frame.metrics.summary(
        TRUE_ENTITIES, PREDICTED_ENTITIES, metrics="accuracy"
    ).collect().row(0) == (0.5, 2, 1, 1)
    assert count_class_outcomes(
        frame.head(1).with_columns(guess=[]), TRUE_ENTITIES, PREDICTED_ENTITIES
    ) == {"A": (0, 0, 1)}


CALLS = {
    "report": lambda m, **k: m.report(
        TRUE_ENTITIES, PREDICTED_ENTITIES, ci=0.95, by=rollup("lang"), **k
    ),
    "summary": lambda m, **k: m.summary(TRUE_ENTITIES, PREDICTED_ENTITIES, by="lang", **k),
    "matrix": lambda m, **k: m.confusion_matrix(TRUE_ENTITIES, PREDICTED_ENTITIES, by="lang", **k),
    "compare": lambda m, **k: m.compare(
        TRUE_ENTITIES, PREDICTED_ENTITIES, [CANDIDATE_ENTITIES, TRUE_ENTITIES], **k
    ),
    "gaps": lambda m, **k: m.gaps(
        TRUE_ENTITIES, PREDICTED_ENTITIES, between="lang", metrics="f1_each", **k
    ),
    "check": lambda m, **k: m.check(
        TRUE_ENTITIES, PREDICTED_ENTITIES, at_least={"f1_micro_low": 0.01}, **k
    ).lazy(),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_counts_equal_repeated_rows(call):
    frame = generate_sentences()
    repeated = frame[
        [row for row, repeat_count in enumerate(frame["n"]) for _ in range(repeat_count)]
    ]
    stored = repeated.metrics.counts(
        TRUE_ENTITIES, PREDICTED_ENTITIES, CANDIDATE_ENTITIES, by="lang"
    ).collect()
    expected = call(repeated.metrics).collect()
    assert_frame_equal(call(frame.metrics, count="n").collect(), expected)
    assert_frame_equal(call(stored.metrics).collect(), expected)
    weighted = call(frame.metrics, weight="n").collect()
    estimates = pl.selectors.by_name("f1", "f1_macro", "count", "difference", require_all=False)
    assert_frame_equal(weighted.select(estimates), expected.select(estimates), check_dtypes=False)


def test_the_row_is_the_unit_of_an_interval():
    frame = generate_sentences(400).with_row_index()
    tenfold = frame.with_columns(
        pl.concat_list([pl.col(name), pl.lit(["O"])] * 10).alias(name) for name in ("gold", "guess")
    )

    def compute_interval_width(frame, **options):
        table = frame.metrics.summary(
            TRUE_ENTITIES, PREDICTED_ENTITIES, metrics="f1_micro", ci=0.95, **options
        )
        return table.select(pl.col("f1_micro_high") - pl.col("f1_micro_low")).collect().item()

    assert compute_interval_width(tenfold) == pytest.approx(compute_interval_width(frame), rel=0.05)
    assert compute_interval_width(frame, cluster="index") == pytest.approx(
        compute_interval_width(frame), rel=0.05
    )


def test_support_counts_entities_and_a_report_has_no_accuracy():
    frame = pl.DataFrame({"gold": [["B-A", "B-A", "B-B"]], "guess": [["B-A", "O", "B-B"]]})
    assert frame.metrics.compare(TRUE_ENTITIES, PREDICTED_ENTITIES, TRUE_ENTITIES).collect()[
        "support"
    ].to_list() == [3, 3]
    assert (
        frame.metrics.check(TRUE_ENTITIES, PREDICTED_ENTITIES, at_least={"f1_micro": 0.8})[
            "support"
        ].item()
        == 3
    )
    assert "micro avg" in format_report(frame.metrics.report(TRUE_ENTITIES, PREDICTED_ENTITIES))


def test_min_support_does_not_exempt_spurious_entities():
    frame = pl.DataFrame({"gold": [["O"] * 40], "guess": [["B-A"] * 40]})
    with pytest.raises(QualityError, match="precision_micro is 0"):
        frame.metrics.check(
            TRUE_ENTITIES, PREDICTED_ENTITIES, at_least={"precision_micro": 0.5}, min_support=30
        )


SPAN = {"label": "A", "start": 0}


@pytest.mark.parametrize(
    ("truth", "predicted", "options", "message"),
    [
        (["O"], ["O", "O"], {}, "'gold' and 'guess' have 1 and 2 tags"),
        (["O"], ["PER"], {}, "'guess' holds the tag 'PER', which has no prefix"),
        (["U-A"], ["O"], {}, "'gold' holds the tag 'U-A', which is outside the default"),
        (["O"], ["S-A"], {"scheme": "IOB2"}, "'S-A', which is outside the scheme IOB2"),
        ([0], [7], {"tags": {0: "O"}}, "'guess' holds the tag '7', which is a number"),
        ([0], [-100], {"tags": {0: "O"}}, "'-100', which is a number"),
        ([0], [0], {}, "'gold' holds integer tags"),
        ("O", "O", {}, "need a list for each sentence"),
        ([SPAN], [SPAN | {"score": 1.0}], {}, "only one of 'gold' and 'guess' has 'score'"),
        ([SPAN], [SPAN | {"start": "0"}], {}, "'start' is Int64 in 'gold' but String"),
        ([SPAN], [SPAN, SPAN | {"label": None}], {}, "'guess' holds a span whose 'label' is null"),
        ([{"type": "A"}], [SPAN], {}, "need a field 'label'"),
        ([SPAN], ["O"], {}, "tags and the other spans"),
        (["O"], ["O"], {"scheme": "BIO"}, "scheme must be one of"),
        ([0], [0], {"tags": {"O": 0}}, "tags must map integers"),
    ],
)
def test_invalid_input_error_messages(truth, predicted, options, message):
    frame = pl.DataFrame({"gold": [truth], "guess": [predicted]})
    with pytest.raises(InputError, match=message):
        count_class_outcomes(frame, entities("gold", **options), entities("guess", **options))


@pytest.mark.parametrize("metric", ["specificity_macro", "mcc", "tn", "f1_samples", "roc_auc"])
def test_metrics_that_do_not_apply_are_rejected(metric):
    with pytest.raises(InputError, match=r"no true negatives|no scores"):
        generate_sentences().metrics.summary(TRUE_ENTITIES, PREDICTED_ENTITIES, metrics=metric)


def test_coverage_with_correlated_errors():
    coverage = measure_entity_coverage(100, 300, ["f1_micro", "f1_macro"])["coverage"]
    assert coverage.is_between(0.92, 0.98).all()


def test_gap_on_three_sentences_is_not_significant():
    frame = pl.DataFrame(
        {"k": [0, 1, 1], "gold": [["B-X"]] * 3, "guess": [["B-X"], ["B-X"], ["O"]]}
    )
    table = frame.metrics.gaps(
        TRUE_ENTITIES, PREDICTED_ENTITIES, between="k", reference=0, metrics="f1_macro"
    )
    assert table.collect()["p_value"].item() > 0.5
