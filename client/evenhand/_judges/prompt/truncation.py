"""Finds the prompts that an endpoint silently truncated, from the token counts it reported.

Ollama cuts a long prompt to its context, or to about half of it, and answers as if nothing had
happened. The sign is a ceiling: one count that comes back however long the prompt is. Below, a
"rate" is reported tokens / estimated tokens. It depends on the language and the tokenizer, so a
count is compared with the judge's other counts wherever there are any.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from evenhand._judges.prompt.token_counts import fewest_tokens

# No context window is smaller, so a lower count is a cache's or a stub's, not a cut prompt.
SMALLEST_CONTEXT = 256

_SLACK = 3  # Counts within this many tokens of each other are the same count.
_NEIGHBOURHOOD = 60  # Counts this near show how crowded an honest count would be.
_NEIGHBOURS = 20  # This many lower counts give the usual rate.
_MIN_SHARING = 5  # Prompts of this many different lengths do not share a count by chance.
_MIN_SHARING_ROUND = 3  # The same, for a count that is a multiple of _ROUND.
_ROUND = 1024  # Contexts are mostly multiples of this.
_SPREAD = 1.2  # Estimates that differ by this factor belong to prompts of different lengths.
_SHORT = 0.85  # A count under this share of what was expected is suspect.
_FAR_SHORT = 0.6  # A count under this share is truncated, with no other sign needed.
_ABOUT_HALF = 0.45  # No honest count is much over twice the ceiling.
_LOWEST_RATE, _HIGHEST_RATE = 0.3, 3.0  # Of real text under real tokenizers.
_PROSE_OVER_FEWEST = 1.1  # English prose takes about this many times `fewest_tokens`.


def expected_tokens(texts: Iterable[str]) -> int:
    """The estimate to compare a reported count with. Dashes, tables and loops do not inflate it."""
    return round(_PROSE_OVER_FEWEST * sum(map(fewest_tokens, texts)))


def cut_short(counts: Sequence[tuple[int | None, int]]) -> list[bool]:
    """Return, for each of one judge's replies, whether the endpoint truncated its prompt.

    Each of `counts` is the reported `prompt_tokens`, and `expected_tokens` of the whole prompt.
    """
    run = _Counts(counts)
    cut = {reply for count in run.counts if run.is_ceiling(count) for reply in run.cut_at(count)}
    return [(reported, estimate) in cut for reported, estimate in counts]


class _Counts:
    """One judge's reported counts, each with the estimates of the prompts that got it."""

    def __init__(self, counts: Iterable[tuple[int | None, int]]) -> None:
        self._estimates: dict[int, set[int]] = defaultdict(set)
        for reported, estimate in counts:
            if reported is not None and reported >= SMALLEST_CONTEXT and estimate > 0:
                self._estimates[reported].add(estimate)
        self.counts = sorted(self._estimates)
        self._rates = sorted((count / max(self._estimates[count]), count) for count in self.counts)

    def is_ceiling(self, count: int) -> bool:
        """Return whether prompts get stuck at `count`."""
        lengths = {estimate for _, estimate in self._near(count, _SLACK)}
        around = {estimate for _, estimate in self._near(count, _NEIGHBOURHOOD)} - lengths
        is_alone = self.counts[-1] - self.counts[0] <= 2 * _SLACK
        if is_alone and count > _HIGHEST_RATE * min(lengths):
            return False  # A stub's constant: the shortest prompt cannot have that many tokens.

        rate = count / max(lengths)
        is_highest = count >= self.counts[-1] - _SLACK
        is_round = abs(count - _ROUND * round(count / _ROUND)) <= _SLACK
        is_stuck = max(lengths) >= _SPREAD * min(lengths) and len(lengths) > 2 * len(around)
        if is_stuck and is_round and is_alone and count > _ROUND + _SLACK:
            return True  # Even above the estimates, as in Korean: no stub picks such a number.
        if is_stuck and len(lengths) >= (_MIN_SHARING_ROUND if is_round else _MIN_SHARING):
            # Only a stub's counts stick with no prompt long enough to fill them.
            return not is_alone or rate < _SHORT * self._usual_rate(count)
        if is_highest and (is_round or is_stuck) and count > _ROUND + _SLACK:
            # This could be chance, so the rate must be lower than that of every kind of text.
            return rate < _SHORT * min(self._rates_below(count))
        if is_round or is_stuck:
            return rate < _SHORT * self._lowest_rate(count)
        # One pair at an odd count might only be in a language that takes few tokens.
        if count < _ABOUT_HALF * self.counts[-1]:
            return False
        return rate < (_LOWEST_RATE if is_alone else _FAR_SHORT * self._lowest_rate(count))

    def cut_at(self, ceiling: int) -> list[tuple[int, int]]:
        """Return the replies at `ceiling`, less those whose prompts simply have that length."""
        replies, usual = self._near(ceiling, _SLACK), self._usual_rate(ceiling)
        short = [(count, length) for count, length in replies if count < _SHORT * usual * length]
        if ceiling < self.counts[-1] - 2 * _SLACK:
            return short  # Longer prompts passed whole, so what was cut here lost much.
        lowest = min((count for count, _ in short), default=0)
        return [(count, length) for count, length in replies if count >= lowest]

    def _near(self, count: int, reach: int) -> list[tuple[int, int]]:
        """Return each (count, estimate) within `reach` tokens of `count`."""
        nearby = range(count - reach, count + reach + 1)
        return [(other, length) for other in nearby for length in self._estimates.get(other, ())]

    def _usual_rate(self, count: int) -> float:
        return median(self._rates_below(count))

    def _rates_below(self, count: int) -> list[float]:
        """Return the rates of the counts just below `count`, or just 1 if there are none."""
        end = bisect_left(self.counts, count - 2 * _SLACK)
        below = self.counts[max(0, end - _NEIGHBOURS) : end]
        return [other / length for other in below for length in self._estimates[other]] or [1.0]

    def _lowest_rate(self, count: int) -> float:
        """Return the lowest believable rate at any other count.

        It is 1 at most, since a hidden system prompt raises the rate of short prompts.
        """
        lowest = None
        for rate, other in self._rates:
            if abs(other - count) > 2 * _SLACK:
                lowest = rate
                if rate >= _LOWEST_RATE:
                    break
        return min(lowest or 1.0, 1.0)
