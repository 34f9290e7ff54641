"""The times of votes: seconds since 1970 in UTC, to the microsecond, and NaN where unknown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The start of 2100. Up to then, a double tells every microsecond from the next.
LATEST_TIME = 4_102_444_800
# The key in `VoteSet.unusable` for dates that could not be read. No control can have this name.
UNREAD_TIMES = "#times of votes"


def as_datetimes(seconds: NDArray[Any]) -> NDArray[np.datetime64]:
    is_known = ~np.isnan(seconds)
    moments = np.full(len(seconds), "NaT", "datetime64[us]")
    moments[is_known] = np.rint(seconds[is_known] * 1e6).astype(np.int64)
    return moments


def as_seconds(moments: NDArray[np.datetime64]) -> NDArray[np.float64]:
    return np.where(np.isnat(moments), np.nan, moments.astype("datetime64[us]").view("i8") / 1e6)
