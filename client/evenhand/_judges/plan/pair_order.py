"""Decides which models meet on which prompt, and in what order, so that any start of it is fair.

Pairs are dealt in rounds, one to each prompt in a shuffled order. Nothing here looks at a vote:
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


class Deal:
    """Iterates over each prompt with two models that are to meet on it, the names in order.

    With a `baseline`, every pair includes it. `most_per_prompt` is the number of rounds, so a deal
    with more of them starts with the same pairs.
    """

    def __init__(
        self,
        prompts: Sequence[Prompt],
        baseline: str | None,
        most_per_prompt: int | None,
        seed: int,
    ) -> None:
        _check_matches(prompts, baseline)
        self._baseline, self._most, self._seed = baseline, most_per_prompt, seed
        # By a hash of the id, so that the order does not depend on that of the file's rows.
        self._prompts = sorted(
            filter(self._rounds, prompts),
            key=lambda prompt: hashlib.sha256(f"{seed}:{prompt.id}".encode()).digest(),
        )

    def __len__(self) -> int:
        return sum(map(self._rounds, self._prompts))

    def __iter__(self) -> Iterator[tuple[Prompt, str, str]]:
        dealer, prompts = _Dealer(self._seed), self._prompts
        met: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
        for done in count(1):
            for prompt in prompts:
                pair = dealer.choose(sorted(prompt.places), self._baseline, met[prompt.id])
                met[prompt.id].add(pair)
                yield prompt, *pair
            if not (prompts := [prompt for prompt in prompts if self._rounds(prompt) > done]):
                return

    def _rounds(self, prompt: Prompt) -> int:
        models = len(prompt.places)
        if self._baseline is None:
            possible = models * (models - 1) // 2
        else:
            possible = models - 1 if self._baseline in prompt.places else 0
        return min(possible, self._most or possible)


class _Dealer:
    """Keeps the counts of models, and then of pairs, as even as it can, and links them early."""

    def __init__(self, seed: int) -> None:
        self._luck = random.Random(seed).random
        self._models, self._pairs = Counter[str](), Counter[tuple[str, str]]()
        # Models that a chain of pairs links share one set.
        self._linked: dict[str, set[str]] = {}

    def choose(
        self, models: Sequence[str], baseline: str | None, met: Collection[tuple[str, str]]
    ) -> tuple[str, str]:
        """Two of these models that are not yet among the pairs that have `met`."""
        counts, luck = self._models, self._luck
        neediest = [baseline] if baseline else sorted(models, key=lambda m: (counts[m], luck()))
        for first in neediest:
            pairs = {m: (first, m) if first < m else (m, first) for m in models if m != first}
            if free := [model for model, pair in pairs.items() if pair not in met]:
                break
        linked = self._linked.setdefault(first, {first})
        second = min(free, key=lambda m: (counts[m], m in linked, self._pairs[pairs[m]], luck()))
        counts.update(pairs[second])
        self._pairs[pairs[second]] += 1
        if second not in linked:
            linked |= self._linked.get(second, {second})
            self._linked.update(dict.fromkeys(linked, linked))
        return pairs[second]


def _check_matches(prompts: Sequence[Prompt], baseline: str | None) -> None:
    given, unmatched = Counter[str](), Counter[str]()
    for prompt in prompts:
        given.update(prompt.places.keys())
        if len(prompt.places) < 2 or (baseline is not None and baseline not in prompt.places):
            unmatched.update(prompt.places.keys())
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
