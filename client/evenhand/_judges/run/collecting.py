"""Turns a run's replies into votes, and those into a file or a `Comparisons`."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from evenhand._api.comparisons import Comparisons
from evenhand._core.errors import ServiceError
from evenhand._core.text import counted, quoted
from evenhand._core.votes.columns import COLUMN_TYPES, LARGEST, NO_NAME
from evenhand._files.write.vote_files import write_votes
from evenhand._judges.plan.calls import JudgeCall
from evenhand._judges.plan.run_plan import RunPlan
from evenhand._judges.prompt.template import instructions
from evenhand._judges.prompt.truncation import cut_short, expected_tokens
from evenhand._judges.prompt.verdicts import Reading, Reply, read_verdict

log = logging.getLogger("evenhand")
Vote = dict[str, Any]


def votes_so_far(plan: RunPlan) -> list[Vote]:
    """The votes in the order of the answers. A failed call abstains; an unmade one is left out."""
    calls = [call for matchup in plan.finished_matchups() for call in matchup.calls]
    made = [(call, plan.outcomes[call.key]) for call in calls if call.key in plan.outcomes]
    rank = {prompt_id: n for n, prompt_id in enumerate(plan.schedule.answers.prompts)}
    made.sort(key=lambda m: (rank[m[0].pair.prompt.id], *(s.model for s in m[0].pair.sides)))
    truncated, votes = _truncated(made), []
    for call, outcome in made:
        if isinstance(outcome, str):
            votes.append(call.vote(Reply(""), Reading(None, outcome)))
        elif call.key in truncated:
            votes.append(call.vote(outcome, Reading(None, "prompt probably truncated")))
        else:
            votes.append(call.vote(outcome, read_verdict(outcome, *call.material.texts)))
    return votes


def _truncated(made: Sequence[tuple[JudgeCall, Reply | str]]) -> set[str]:
    """The keys of the calls whose prompts an endpoint truncated."""
    counts: dict[str, dict[str, tuple[int | None, int]]] = {}
    for call, reply in made:
        if isinstance(reply, Reply) and reply.prompt_tokens:
            expected = expected_tokens([instructions(call.rubric.text), *call.material.texts])
            counts.setdefault(call.judge.name, {})[call.key] = reply.prompt_tokens, expected
    return {key for own in counts.values() for key in compress(own, cut_short(list(own.values())))}


def finish(plan: RunPlan, is_decided: bool = False) -> list[Vote]:
    """Returns the run's votes, after counting them, logging problems and writing any output."""
    votes, matchups = votes_so_far(plan), plan.finished_matchups()
    wanted = Counter(call.judge.name for matchup in matchups for call in matchup.calls)
    for vote in votes:
        usage = plan.usages[vote["judge"]]
        usage.votes += 1
        if vote["abstention_reason"]:
            usage.abstentions[vote["abstention_reason"]] += 1
    for name, usage in plan.usages.items():
        usage.not_asked = wanted[name] - usage.votes
    _log_problems(plan, 0 if is_decided else plan.schedule.matchups - len(matchups))
    stops = [f"{u.judge}: {u.stopped}" for u in plan.usages.values() if u.stopped]
    if stops and all(vote["outcome"] is None for vote in votes):
        raise ServiceError(f"no judge gave a vote ({'; '.join(stops)})", "JUDGES_FAILED")
    if votes and plan.options.output is not None:
        write_votes(pl.DataFrame(votes, infer_schema_length=None).to_dict(), plan.options.output)
    return votes


def _log_problems(plan: RunPlan, matchups_left: int) -> None:
    usages = plan.usages.values()
    for usage in usages:
        who = quoted(usage.judge)
        if usage.stopped:
            message = "Judge %s stopped: %s. Mend that and run again to go on"
            log.warning(message, who, usage.stopped)
        if usage.abstentions:
            reasons = "; ".join(f"{why} ({n:,})" for why, n in usage.abstentions.most_common(4))
            log.warning("Judge %s abstained: %s", who, reasons)
    if skipped := sum(usage.skipped for usage in usages):
        log.warning(
            "Skipped %s by conflicted judges (of the same family as a model in the pair); an "
            "audit needs those votes to measure self-preference",
            counted(skipped, "call"),
        )
    has_budget = (plan.options.max_calls, plan.options.max_cost) != (None, None)
    if matchups_left and has_budget and not all(usage.stopped for usage in usages):
        calls = matchups_left * plan.schedule.min_calls // plan.schedule.matchups
        log.warning(
            "The budget left %s for the next run. A pair is judged only if the budget covers both "
            "orders and every judge",
            counted(calls, "call"),
        )


def as_comparisons(votes: Sequence[Mapping[str, Any]], numbers: Sequence[str] = ()) -> Comparisons:
    """The votes without their texts. Each of `numbers` that every vote has becomes a feature."""
    names = [name for name in COLUMN_TYPES if not votes or name in votes[0]]
    columns: dict[str, Any] = {name: [vote.get(name) for vote in votes] for name in names}
    if any("category" in vote for vote in votes):
        columns["category"] = [vote.get("category", NO_NAME) for vote in votes]
    features, unusable = {}, {}
    for name in numbers:
        a, b = (np.array([vote[f"{name}_{side}"] for vote in votes], float) for side in "ab")
        if (abs(a - b) <= LARGEST).all():
            features[name] = a - b
        else:
            unusable[name] = f"some answers have no {name}, or one that is out of range; mend them"
    # The features are left undeclared, as a file's are, so a task uses only those that it names.
    vote_set = Comparisons(**columns, features=features)._set
    return Comparisons._of(replace(vote_set, unusable=unusable))
