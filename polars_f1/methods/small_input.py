"""Run the plan of a small DataFrame in memory, without the optimiser.

On such input, optimising a plan and starting the streaming engine take longer than the query.
"""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

import polars as pl

from polars_f1._polars import collect_frame, is_small_frame
from polars_f1.spec.frame import Namespace


def defer_small_input[Method: Callable[..., pl.LazyFrame]](method: Method) -> Method:
    """Wrap `method`, so that its plan for a small DataFrame becomes one node, run at collect."""

    @wraps(method)
    def build_plan(self: Namespace, *args: Any, **kwargs: Any) -> pl.LazyFrame:
        plan = method(self, *args, **kwargs)
        if not is_small_frame(self.frame):
            return plan
        # This node has half the fixed cost of pl.defer.
        return pl.LazyFrame().map_batches(
            partial(_collect_plan, plan),
            schema=plan.collect_schema(),
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )

    return cast(Method, build_plan)


def _collect_plan(plan: pl.LazyFrame, _: pl.DataFrame) -> pl.DataFrame:
    """Unlike a closure, a module-level function lets the result be pickled."""
    return collect_frame(plan, skip_optimization=True)
