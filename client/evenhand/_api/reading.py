"""`read`: from files and tables to `Comparisons`."""

from collections.abc import Mapping
from typing import Any

from evenhand._api.comparisons import Comparisons
from evenhand._files.votes.reading import read_votes


def read(
    *sources: Any,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    baseline: str | None = None,
) -> Comparisons:
    """Read votes or scores from paths ("-" is standard input) or pandas, polars or Arrow tables.

    A dict names the model of each source, as in {"old": "a.eval", "new": "b.eval"}. Answer files
    among the sources supply lengths and style counts. `columns` maps Evenhand's column names to
    yours, or to dotted paths. `values` says what the codes in `winner` mean, as in {0: "a", 1: "b",
    2: "tie"}, or what those in `score` are worth. `baseline` names the model that Arena-Hard 0.1
    files leave unnamed. What was read, and anything left out, is logged to the "evenhand" logger.
    """
    return Comparisons._of(read_votes(sources, columns, baseline, values))
