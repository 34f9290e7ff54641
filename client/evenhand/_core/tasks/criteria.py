"""Votes on several criteria, such as helpfulness and safety, which are never pooled."""

from collections.abc import Sequence

from evenhand._core.errors import InputError
from evenhand._core.text import listed
from evenhand.v1.results_pb2 import FitSummary

MOST_CRITERIA = 32


def each_criterion(summary: FitSummary) -> Sequence[FitSummary]:
    """The fits that have a leaderboard: one for each criterion, or else the whole."""
    return summary.criteria or [summary]


def check_one_criterion(purpose: str, criteria: Sequence[str]) -> None:
    """Refuses votes with several criteria, for a purpose that would mix them up."""
    if len(criteria) > 1:
        raise InputError(
            f"the votes have the criteria {listed(criteria)}, and {purpose} takes one at a time; "
            "pick one with --criterion NAME, or with criterion= where you read them"
        )
