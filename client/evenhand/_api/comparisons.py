"""A set of votes."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from evenhand._api.encoding import encode
from evenhand._core.errors import InputError
from evenhand._core.votes.columns import COLUMN_TYPES, as_count, model_names, total_weight
from evenhand._core.votes.joining import join_sets
from evenhand._core.votes.vote_set import VoteSet

if TYPE_CHECKING:
    import pandas as pd

Column = Iterable[Any]


class Comparisons:
    """A set of votes, checked and copied from columns that have one entry for each vote.

    A column is a list, an array, a tensor or a DataFrame's column.
    docs/reference/files.md describes each.

    Args:
        model_a, model_b: Names, indexed in sorted order, or ids from 0. A was shown first.
        outcome: The probability that A wins. None or NaN is an abstention.
        length_difference: A's length minus B's. Or give `length_a` and `length_b`.
        prompt_id: The same for all votes on one prompt. Intervals and arbitration depend on it.
        judge, category, judge_fingerprint: Names. The last identifies the judge's set-up.
        voter: The person who cast the vote. No one voter can then move a rank. None is unknown.
        criterion: What the answers were compared on. Each criterion gets its own leaderboard.
        time: When the vote was cast: a datetime, a date as text, or seconds since 1970. A time
            with no zone is in UTC. None is unknown.
        both_bad: True where the verdict was that both answers are bad. The outcome must be 0.5.
        both_bad_unknown: True where that verdict was not recorded. Its rate leaves these out.
        weight: How many identical votes the entry stands for.
        headers_a, headers_b, lists_a, lists_b, bold_a, bold_b: Counts for the style control.
        order_known: False where A is not known to have been shown first.
        compared_score_a, compared_score_b: The two scores that a vote was made from.
        grader_failed_a, grader_failed_b: True where a score is missing because its grader failed.
        mechanical: True where a program decided the vote, as by an exact match.
        mechanical_assumed: True where that is a guess. A gate then also tries removing length.
        features: Your own controls by name, each A's value minus B's.
        num_models: With ids, the number of models. By default the highest id plus 1.

    Raises:
        InputError: The columns differ in length, or a value is bad. The message names its row.
    """

    def __init__(
        self,
        model_a: Column,
        model_b: Column,
        outcome: Column,
        *,
        length_difference: Column | None = None,
        length_a: Column | None = None,
        length_b: Column | None = None,
        prompt_id: Column | None = None,
        judge: Column | None = None,
        weight: Column | None = None,
        category: Column | None = None,
        headers_a: Column | None = None,
        headers_b: Column | None = None,
        lists_a: Column | None = None,
        lists_b: Column | None = None,
        bold_a: Column | None = None,
        bold_b: Column | None = None,
        order_known: Column | None = None,
        judge_fingerprint: Column | None = None,
        compared_score_a: Column | None = None,
        compared_score_b: Column | None = None,
        grader_failed_a: Column | None = None,
        grader_failed_b: Column | None = None,
        mechanical: Column | None = None,
        mechanical_assumed: Column | None = None,
        voter: Column | None = None,
        criterion: Column | None = None,
        time: Column | None = None,
        both_bad: Column | None = None,
        both_bad_unknown: Column | None = None,
        features: Mapping[str, Column] | None = None,
        num_models: int | None = None,
    ) -> None:
        arguments = locals()
        given = {name: arguments[name] for name in COLUMN_TYPES if arguments[name] is not None}
        self._set = encode(given, {} if features is None else features, num_models)
        # An audit measures these by default, unlike the extra columns of a file.
        self._declared_features = [] if features is None else list(features)

    @classmethod
    def _of(cls, votes: VoteSet, declared_features: Iterable[str] = ()) -> Self:
        made = cls.__new__(cls)
        made._set, made._declared_features = votes, list(declared_features)
        return made

    @classmethod
    def concat(cls, sets: Iterable["Comparisons"]) -> Self:
        """One set with the votes of all, in order. Models, judges and prompts match by name.

        Where only some sets have a column, the others' votes get weight 1, a known order, the
        category and judge "(none)", and a prompt each. Lengths, style counts or a feature cannot
        be made up: a task that would use them is refused, until its `controls` leave them out.

        Raises:
            InputError: `sets` is empty, or holds something other than `Comparisons`.
        """
        parts = list(sets) if isinstance(sets, Iterable) else []
        if not parts or not all(isinstance(part, Comparisons) for part in parts):
            raise InputError("concat takes a list of at least one Comparisons")
        declared = dict.fromkeys(name for part in parts for name in part._declared_features)
        return cls._of(join_sets([part._set for part in parts]), declared)

    def __len__(self) -> int:
        return self._set.catalog.vote_count

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same models, and the same votes in the same order."""
        if not isinstance(other, Comparisons):
            return NotImplemented
        mine, theirs = self._set.named_columns(), other._set.named_columns()
        return (self.models, mine.keys()) == (other.models, theirs.keys()) and all(
            np.array_equal(column, theirs[name], equal_nan=column.dtype.kind in "fM")
            for name, column in mine.items()
        )

    def __hash__(self) -> int:
        return hash((len(self), self._set.catalog.num_models))

    def __repr__(self) -> str:
        votes = as_count(total_weight(self._set.columns))
        return f"<Comparisons: {votes:,} votes, {self._set.catalog.num_models:,} models>"

    @property
    def models(self) -> list[str]:
        """Names in the order of their ids."""
        return model_names(self._set.catalog)

    @property
    def abstentions(self) -> int:
        """How many votes have no outcome, by weight."""
        columns = self._set.columns
        return as_count(np.sum(np.isnan(columns["outcome"]) * columns.get("weight", 1)).item())

    def to_pandas(self) -> "pd.DataFrame":
        """A copy, with one row a vote. A feature's column is `<name>_difference`."""
        from evenhand._files.write.frames import to_pandas

        return to_pandas(self._set.named_columns())

    def write(self, path: str | PathLike[str]) -> None:
        """Save as .csv, .tsv, .jsonl or .parquet, in the form that `read` takes."""
        from evenhand._files.write.vote_files import write_votes

        write_votes(self._set.named_columns(), path)
