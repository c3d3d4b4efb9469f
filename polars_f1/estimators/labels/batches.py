"""A plan node that evaluates independent estimates in batches, one batch at a time.

Some estimates need a product of two aggregated tables, such as classes and clusters. Polars would
hold the whole product, and runs the branches of a union concurrently. The node here receives the
aggregated tables at collect, and runs the same plan on each batch in turn.
"""

from collections.abc import Callable, Iterable, Sequence

import polars as pl

from polars_f1._polars import collect_frame, is_small_frame

# The number of rows of a product that one batch may hold.
MAX_BATCH_ROWS = 400_000


def concat_batches(
    tables: Sequence[pl.LazyFrame],
    build_plans: Callable[..., Iterable[pl.LazyFrame]],
    schema: pl.Schema,
) -> pl.LazyFrame:
    """The concatenated results of `build_plans(*tables)`, which is called with DataFrames."""

    def collect_batches(packed: pl.DataFrame) -> pl.DataFrame:
        frames = [column[0].struct.unnest() for column in packed]
        is_small = all(map(is_small_frame, frames))
        results = [collect_frame(plan, skip_optimization=is_small) for plan in build_plans(*frames)]
        return pl.concat([pl.DataFrame(schema=schema), *results])

    # The node has one input, so each table becomes one list of structs.
    columns = [
        table.select(pl.struct(pl.all()).implode().alias(f"table{index}"))
        for index, table in enumerate(tables)
    ]
    return pl.concat(columns, how="horizontal").map_batches(
        collect_batches,
        schema=schema,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def split_key_values(values: pl.DataFrame, product_rows: int) -> list[pl.LazyFrame]:
    """Batches of the distinct `values`, which together expand to `product_rows` rows."""
    values = values.unique(maintain_order=True)
    batch_size = max(MAX_BATCH_ROWS * values.height // max(product_rows, 1), 1)
    return [batch.lazy() for batch in values.iter_slices(batch_size)]
