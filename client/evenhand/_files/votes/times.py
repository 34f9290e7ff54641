"""Finds the column that says when each vote was cast."""

import polars as pl

from evenhand._core.votes.times import as_seconds
from evenhand._files.cells.table import ROW, Table


def with_times(table: Table, votes: pl.DataFrame) -> pl.DataFrame:
    if not table.has("time"):
        return votes
    cells = votes.select(ROW).join(table.frame(["time"]), ROW, "left", maintain_order="left")[
        "time"
    ]
    if cells.dtype == pl.String:
        cells = cells.str.to_datetime(time_zone="UTC")
    return votes.with_columns(time=as_seconds(cells.to_numpy()))
