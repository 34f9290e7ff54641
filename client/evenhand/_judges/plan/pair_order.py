"""Decides which models are paired on which prompt, in an order where any prefix is a fair sample.

Each round gives one pair to every prompt, with the prompts shuffled. Nothing here looks at a vote:
choosing pairs from the ratings so far saves little, and spoils the intervals.
"""

import hashlib
import logging
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._judges.plan.answer_index import Prompt

log = logging.getLogger("evenhand")


class PairOrder:
    """Iterates over (prompt, model, model), with the two names sorted.

    With a `baseline`, every pair includes it. Raising `max_rounds` only adds pairs at the end.
    """

    def __init__(
        self,
        prompts: Sequence[Prompt],
        baseline: str | None,
        max_rounds: int | None,
        seed: int,
    ) -> None:
        _check_opponents(prompts, baseline)
        self._baseline, self._max_rounds, self._seed = baseline, max_rounds, seed
        # By a hash of the id, so that the order does not depend on that of the file's rows.
        self._prompts = sorted(
            filter(self._rounds, prompts),
            key=lambda prompt: hashlib.sha256(f"{seed}:{prompt.id}".encode()).digest(),
        )

    def __len__(self) -> int:
        return sum(map(self._rounds, self._prompts))

    def __iter__(self) -> Iterator[tuple[Prompt, str, str]]:
        picker, prompts = _PairPicker(self._seed), self._prompts
        used: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        for rounds_done in count(1):
            for prompt in prompts:
                pair = picker.choose(sorted(prompt.positions), self._baseline, used[prompt.id])
                used[prompt.id].add(pair)
                yield prompt, *pair
            prompts = [prompt for prompt in prompts if self._rounds(prompt) > rounds_done]
            if not prompts:
                return

    def _rounds(self, prompt: Prompt) -> int:
        models = len(prompt.positions)
        if self._baseline is None:
            possible = models * (models - 1) // 2
        else:
            possible = models - 1 if self._baseline in prompt.positions else 0
        return min(possible, self._max_rounds or possible)


class _PairPicker:
    """Prefers the least used models, then models that are not yet linked, then rare pairs."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed).random
        self._model_counts, self._pair_counts = Counter[str](), Counter[tuple[str, str]]()
        # Models that a chain of pairs links share one set.
        self._linked: dict[str, set[str]] = {}

    def choose(
        self, models: Sequence[str], baseline: str | None, used: Collection[tuple[str, str]]
    ) -> tuple[str, str]:
        """Picks two of `models` that are not among the `used` pairs."""
        counts, pair_counts, draw = self._model_counts, self._pair_counts, self._random
        least_used = [baseline] if baseline else sorted(models, key=lambda m: (counts[m], draw()))
        for first in least_used:
            pairs = {m: (first, m) if first < m else (m, first) for m in models if m != first}
            if free := [model for model, pair in pairs.items() if pair not in used]:
                break
        linked = self._linked.setdefault(first, {first})
        second = min(free, key=lambda m: (counts[m], m in linked, pair_counts[pairs[m]], draw()))
        counts.update(pairs[second])
        pair_counts[pairs[second]] += 1
        if second not in linked:
            linked |= self._linked.get(second, {second})
            self._linked.update(dict.fromkeys(linked, linked))
        return pairs[second]


def _check_opponents(prompts: Sequence[Prompt], baseline: str | None) -> None:
    given, unmatched = Counter[str](), Counter[str]()
    for prompt in prompts:
        given.update(prompt.positions.keys())
        if len(prompt.positions) < 2 or (baseline is not None and baseline not in prompt.positions):
            unmatched.update(prompt.positions.keys())
    counts = ", ".join(
        f"{n:,} of {given[model]:,} by {quoted(model)}" for model, n in unmatched.most_common(8)
    )
    if any(unmatched[model] == count for model, count in given.items()):
        raise InputError(
            f"some answers have no opponent with the same prompt_id ({counts}); "
            "use the same ids for all"
        )
    if unmatched:
        log.warning("Left out answers that have no opponent with the same prompt_id: %s", counts)
