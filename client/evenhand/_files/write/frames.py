"""Converts columns to a polars frame, to CSV or to a pandas DataFrame."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from evenhand._core.errors import MissingDependencyError
from evenhand._core.text import spreadsheet_safe

if TYPE_CHECKING:
    import pandas as pd


def to_frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    series = []
    for name, values in columns.items():
        if isinstance(values, np.ndarray) and values.dtype == object:
            series.append(pl.Series(name, values.tolist(), pl.String))
        else:
            series.append(pl.Series(name, values, nan_to_null=True))
    return pl.DataFrame(series).with_columns(pl.col(pl.Datetime).dt.replace_time_zone("UTC"))


def to_csv(frame: pl.DataFrame, separator: str = ",") -> str:
    """The frame as CSV, with text that a spreadsheet would run as a formula escaped."""
    for column in frame.select(pl.col(pl.String)):
        texts = column.drop_nulls().unique()
        if risky := {text: safe for text in texts if (safe := spreadsheet_safe(text)) != text}:
            frame = frame.with_columns(column.replace(risky))
    return frame.write_csv(separator=separator, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")


def to_pandas(columns: Mapping[str, Any]) -> "pd.DataFrame":
    try:
        import pandas as pd
    except ModuleNotFoundError:
        raise MissingDependencyError("to_pandas needs pandas; run: pip install pandas") from None
    frame = pd.DataFrame(dict(columns))
    for name in frame.select_dtypes("datetime"):
        frame[name] = frame[name].dt.tz_localize("UTC")
    return frame
