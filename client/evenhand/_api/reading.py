"""`read`: from files and tables to `Comparisons`."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand._api.comparisons import Comparisons
from evenhand._core.text import as_list
from evenhand._files.votes.reading import open_tables, votes_in


def read(
    *sources: Any,
    columns: Mapping[str, str] | None = None,
    values: Mapping[Any, Any] | None = None,
    baseline: str | None = None,
    criterion: str | Sequence[str] = (),
) -> Comparisons:
    """Reads votes or scores, and returns them as one set of votes.

    What was read, and anything left out, is logged to the "evenhand" logger.

    Args:
        sources: Paths ("-" is standard input), or pandas, polars or Arrow tables. A dict names each
            source's model: {"old": "a.eval"}. Files of answers supply lengths and style counts.
        columns: Maps Evenhand's column names to yours, or to dotted paths.
        values: What the codes in `winner` mean, as in {0: "a", 1: "b", 2: "tie"}, or what those in
            `score` are worth. {"toxicity": "lower"} says that lower is better in that score.
        baseline: The model that Arena-Hard 0.1 files leave unnamed.
        criterion: Keeps only the votes on this criterion or metric, or on these.

    Raises:
        InputError: A source cannot be read, or holds a bad column or value.
    """
    return Comparisons._of(
        votes_in(open_tables(sources, columns), baseline, values, as_list(criterion))
    )
