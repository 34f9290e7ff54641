"""Decides which models are paired on which prompt, in an order where any prefix is a fair sample.

Each round gives one pair to every prompt, with the prompts shuffled. Nothing here looks at a vote:
choosing pairs from the ratings so far saves little, and spoils the intervals.
"""

import hashlib
import logging
import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress, count, filterfalse, repeat, starmap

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
        # By prompt and model, the opponents that it has had.
        met: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
        for rounds_done in count(1):
            for prompt in prompts:
                a, b = picker.choose(sorted(prompt.positions), self._baseline, met[prompt.id])
                met[prompt.id].setdefault(a, []).append(b)
                met[prompt.id].setdefault(b, []).append(a)
                yield prompt, a, b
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
    """Prefers the least used models, then models that are not yet linked, then rare pairs.

    Ties go to the lowest random draw. Every model gets a draw, even one that cannot be picked: any
    change to the draws would change which pairs a seed picks, and users would pay for new calls.
    """

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed).random
        self._model_counts = defaultdict[str, int](int)
        # By one model and then by the other, both ways round.
        self._pair_counts = defaultdict[str, dict[str, int]](dict)
        # Models that a chain of pairs links share one set.
        self._linked: dict[str, set[str]] = {}

    def choose(
        self, models: Sequence[str], baseline: str | None, met: Mapping[str, Collection[str]]
    ) -> tuple[str, str]:
        """Picks two of the sorted `models` that have not `met` each other."""
        first = baseline
        if not first:
            done = [model for model, others in met.items() if len(others) == len(models) - 1]
            _, first = min(zip(*self._least_used(models, done), strict=True))
        taken = {first, *met.get(first, ())}
        draws, free = self._least_used(list(filterfalse(taken.__contains__, models)))
        linked = self._linked.setdefault(first, {first})
        meetings = map(self._pair_counts[first].get, free, repeat(0))
        best = min(zip(map(linked.__contains__, free), meetings, draws, free, strict=True))
        _, times_met, _, second = best
        self._pair_counts[first][second] = self._pair_counts[second][first] = times_met + 1
        self._model_counts[first] += 1
        self._model_counts[second] += 1
        if second not in linked:
            linked |= self._linked.get(second, {second})
            self._linked.update(dict.fromkeys(linked, linked))
        return (first, second) if first < second else (second, first)

    def _least_used(
        self, models: Sequence[str], barred: Collection[str] = ()
    ) -> tuple[list[float], list[str]]:
        """Draws for every model. Returns the draws and names of the least used not `barred`."""
        draws = list(starmap(self._random, repeat((), len(models))))
        counts: list[float] = list(map(self._model_counts.__getitem__, models))
        for model in barred:
            counts[models.index(model)] = math.inf
        least = min(counts)
        is_least = [used == least for used in counts]
        return list(compress(draws, is_least)), list(compress(models, is_least))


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
