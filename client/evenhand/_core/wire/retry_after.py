"""Reads HTTP's Retry-After header."""

import math
import time
from datetime import UTC
from email.utils import parsedate_to_datetime


def seconds_asked(header: str) -> float | None:
    """The wait that a number of seconds or a date asks for. None if it is neither, or is past."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            date = parsedate_to_datetime(header)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return seconds if 0 <= seconds < math.inf else None
