"""The commands that need only sums of the scores, and not each distinct score."""

from polars_f1.aggregation.score_sums import ScoreSumSpec
from polars_f1.cli.commands import CommandSpec
from polars_f1.cli.options import Arguments, list_column_names, select_by_role
from polars_f1.cli.predictions import PREDICTION_PARAMETERS, list_metric_names
from polars_f1.io.read_spec import ReadSpec
from polars_f1.methods.gate.constraints import UNPREDICTED_RATE
from polars_f1.metrics.pointwise_metrics import BINS, POINTWISE_METRICS
from polars_f1.metrics.registry import get_entry
from polars_f1.spec.binning import parse_bin_edges


def plan_score_sums(command: CommandSpec, values: Arguments, spec: ReadSpec) -> ScoreSumSpec | None:
    """None unless each model is one score column that only built-in pointwise metrics read."""
    if not command.accepts_score_sums or values.get("threshold") is not None:
        return None
    roles = (*PREDICTION_PARAMETERS, "y_score")
    models = [values[role] for role in roles if values.get(role) is not None]
    if not all(isinstance(target, str) for target in (values["y_true"], *models)):
        return None
    exact_columns = list_column_names(
        [select_by_role(values, "key"), select_by_role(values, "value"), *spec.weight_columns]
    )
    if not set(models).isdisjoint([*exact_columns, *spec.labels, *spec.times]):
        return None
    names = set(list_metric_names(values))
    if "at_most" in values:  # `check` reads this rate from the row counts.
        names.discard(UNPREDICTED_RATE)
    definitions = [get_entry(name).definition for name in names]
    is_calibration = "y_score" in values
    is_pointwise = bool(names) and all(each in POINTWISE_METRICS.values() for each in definitions)
    if not (is_calibration or is_pointwise):
        return None
    bins: object = 1
    if is_calibration or any(BINS in each.parameters for each in definitions):
        bins = BINS.default if values.get("bins") is None else values["bins"]
    return ScoreSumSpec(
        tuple(models),
        tuple(sorted(names)),
        tuple(parse_bin_edges(bins)),
        bool(values.get("cluster")),
    )
