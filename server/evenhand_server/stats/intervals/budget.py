"""How much work a leaderboard may spend on each family of profile bounds.

A job's leaderboards get equal shares, so neither their order nor the clock changes a result. Work
is counted in votes visited, of which a core does some 40 million a second.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

# For a whole job: the contrasts that could decide a gate, and all of them, thin ones included.
BUDGET, THIN_BUDGET = 4e8, 6e5
# A contrast is thin with fewer prompts than this. Not even 5-0 rules out even odds.
FEWEST_DECIDING_PROMPTS = 6
# Work that is in proportion to a leaderboard's own cost needs no share: this much, and this much
# for each vote. So a few models in each of many categories, or a newcomer, still get profiles.
FREE_WORK, FREE_WORK_A_VOTE = 20_000, 200

_boards: ContextVar[int] = ContextVar("boards", default=1)


class Allowance(NamedTuple):
    """The most work for every contrast, and for those that are not thin."""

    every: float
    deciding: float


@contextmanager
def shared_among(boards: int) -> Iterator[None]:
    """Intervals made inside get a share of the budget, as one of this many leaderboards."""
    token = _boards.set(_boards.get() * boards)
    try:
        yield
    finally:
        _boards.reset(token)


def allowance(votes: int) -> Allowance:
    """What a leaderboard of this many votes may spend."""
    free = FREE_WORK + FREE_WORK_A_VOTE * votes
    every, deciding = (min(whole / _boards.get() + free, BUDGET) for whole in (THIN_BUDGET, BUDGET))
    return Allowance(every, deciding)
