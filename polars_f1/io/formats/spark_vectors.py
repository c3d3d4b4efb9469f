"""Decoding Spark ML vectors, such as the `probability` column, to lists."""

import polars as pl

from polars_f1.spec.frame import select_column

VECTOR_FIELDS = {"type", "size", "indices", "values"}
SPARSE_TYPE = 0


def decode_spark_vectors(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Replace each dense or sparse vector column of `frame` with a list of floats."""
    columns = [
        select_column(name).map_batches(_densify_vectors, pl.List(pl.Float64), is_elementwise=True)
        for name, dtype in frame.collect_schema().items()
        if _is_spark_vector(dtype)
    ]
    return frame.with_columns(columns) if columns else frame


def _is_spark_vector(dtype: pl.DataType) -> bool:
    if not isinstance(dtype, pl.Struct):
        return False
    fields = dtype.to_schema()
    return fields.keys() == VECTOR_FIELDS and fields["values"] == pl.List(pl.Float64)


def _densify_vectors(vectors: pl.Series) -> pl.Series:
    rows = vectors.struct.unnest().with_row_index("row")
    sparse_rows = rows.filter(pl.col("type") == SPARSE_TYPE)
    if sparse_rows.is_empty():
        return rows["values"]
    entries = sparse_rows.select("row", pl.col("indices").cast(pl.List(pl.Int64)), "values")
    densified_rows = (
        sparse_rows.select("row", indices=pl.int_ranges("size"))
        .explode("indices")
        .join(
            entries.explode("indices", "values"),
            on=["row", "indices"],
            how="left",
            maintain_order="left",
        )
        .group_by("row")
        .agg(pl.col("values").fill_null(0.0))
    )
    return rows.update(densified_rows, on="row")["values"]
