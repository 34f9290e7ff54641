"""Writes votes in the formats that `read` reads back unchanged."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from evenhand._core.errors import InputError
from evenhand._files.write.destinations import check_destination, replacing
from evenhand._files.write.frames import to_csv, to_frame

FORMAT_COLUMN, FORMAT_VERSION = "evenhand_format", 1
SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")


def check_votes_path(path: str | PathLike[str]) -> str:
    suffix = check_destination(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{Path(path)} must end in one of {', '.join(SUFFIXES)}")
    return suffix


def write_votes(columns: Mapping[str, Any], path: str | PathLike[str]) -> None:
    suffix = check_votes_path(path)
    frame = to_frame(columns).with_columns(pl.lit(FORMAT_VERSION).alias(FORMAT_COLUMN))
    with replacing(path) as draft:
        if suffix == ".parquet":
            frame.write_parquet(draft)
        elif suffix == ".jsonl":
            frame.write_ndjson(draft)
        else:
            draft.write_bytes(to_csv(frame, "," if suffix == ".csv" else "\t").encode())
