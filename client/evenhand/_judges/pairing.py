"""Decides which answers meet."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from evenhand._core.checks import check_name
from evenhand._core.errors import InputError
from evenhand._core.text import counted, first_twins, quoted
from evenhand._files.answers import Answer, Answers
from evenhand._files.measures import measure
from evenhand._judges.blinding import Blinder

log = logging.getLogger("evenhand")
MOST_CALLS = 2_000_000


@dataclass(frozen=True)
class Side:
    """`measures` are of the answer as written; `shown` is what judges see."""

    model: str
    shown: str
    measures: dict[str, int]


@dataclass(frozen=True)
class Pair:
    prompt_id: str
    question: str
    sides: tuple[Side, Side]


def make_pairs(answers: Answers, baseline: str | None, blinder: Blinder, judges: int) -> list[Pair]:
    by_prompt: defaultdict[str, dict[str, Answer]] = defaultdict(dict)
    for (prompt_id, model), answer in answers.items():
        by_prompt[prompt_id][model] = answer
    models = sorted({model for _, model in answers})
    if len(models) < 2:
        raise InputError(f"the answers are by {counted(len(models), 'model')}; judging needs two")
    if twins := first_twins(models):
        raise InputError(
            f"{quoted(twins[0])} and {quoted(twins[1])} differ only in letter case or form; "
            "spell them alike, or rename one"
        )
    if baseline is not None:
        check_name("baseline", baseline, models, "answers")
    _check_matches(by_prompt, baseline)
    sizes = map(len, by_prompt.values())
    calls = 2 * judges * sum(n - 1 if baseline else n * (n - 1) // 2 for n in sizes)
    if calls > MOST_CALLS:
        message = f"{calls:,} calls are over the limit of {MOST_CALLS:,}; use a baseline"
        raise InputError(message, "LIMIT_EXCEEDED")
    return [pair for item in by_prompt.items() for pair in _pairs(*item, baseline, blinder)]


def _check_matches(by_prompt: dict[str, dict[str, Answer]], baseline: str | None) -> None:
    given, unmatched = Counter[str](), Counter[str]()
    for answers in by_prompt.values():
        given.update(answers.keys())
        if len(answers) < 2 or (baseline is not None and baseline not in answers):
            unmatched.update(answers.keys())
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


def _pairs(
    prompt_id: str, answers: dict[str, Answer], baseline: str | None, blinder: Blinder
) -> Iterator[Pair]:
    asked = {answer.prompt.strip(): answer for answer in answers.values() if answer.prompt}
    if not asked:
        raise InputError(
            f"{next(iter(answers.values())).where}: prompt is empty; the judges need it"
        )
    (question, first), *rest = asked.items()
    if rest:
        raise InputError(
            f"{rest[0][1].where}: prompt {quoted(prompt_id)} has another text at {first.where}; "
            "give each prompt its own prompt_id"
        )
    sides = [
        Side(model, blinder.blind(answer.text, model, question), measure(answer.text))
        for model, answer in sorted(answers.items())
    ]
    for a, b in combinations(sides, 2):
        if baseline in (None, a.model, b.model):
            yield Pair(prompt_id, question, (a, b))
