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
from evenhand._judges.plan.agenda import Agenda
from evenhand._judges.plan.calls import Call
from evenhand._judges.prompt.truncation import cut_short, expected_tokens
from evenhand._judges.prompt.verdicts import Reading, Reply, read_verdict

log = logging.getLogger("evenhand")
Vote = dict[str, Any]


def votes_so_far(agenda: Agenda) -> list[Vote]:
    """In the answers' order. A call that failed abstains, and one never made is left out."""
    calls = [call for meeting in agenda.whole_meetings() for call in meeting.calls]
    made = [(call, agenda.outcomes[call.key]) for call in calls if call.key in agenda.outcomes]
    place = {prompt_id: n for n, prompt_id in enumerate(agenda.schedule.bank.prompts)}
    made.sort(key=lambda m: (place[m[0].pair.prompt.id], *(s.model for s in m[0].pair.sides)))
    truncated, votes = _truncated(made, agenda.schedule.frame), []
    for call, outcome in made:
        if isinstance(outcome, str):
            votes.append(call.vote(Reply(""), Reading(None, outcome)))
        elif call.key in truncated:
            votes.append(call.vote(outcome, Reading(None, "prompt probably truncated")))
        else:
            votes.append(call.vote(outcome, read_verdict(outcome, *call.material.texts)))
    return votes


def _truncated(made: Sequence[tuple[Call, Reply | str]], frame: str) -> set[str]:
    """The keys of the calls whose prompts a judge's endpoint cut. `frame` is what all hold."""
    counts: dict[str, dict[str, tuple[int | None, int]]] = {}
    for call, reply in made:
        if isinstance(reply, Reply) and reply.prompt_tokens:
            expected = expected_tokens([frame, *call.material.texts])
            counts.setdefault(call.judge.name, {})[call.key] = reply.prompt_tokens, expected
    return {key for own in counts.values() for key in compress(own, cut_short(list(own.values())))}


def finish(agenda: Agenda, is_decided: bool = False) -> list[Vote]:
    """The votes, once they are tallied, their troubles logged, and any output written."""
    votes, meetings = votes_so_far(agenda), agenda.whole_meetings()
    wanted = Counter(call.judge.name for meeting in meetings for call in meeting.calls)
    for vote in votes:
        tally = agenda.tallies[vote["judge"]]
        tally.votes += 1
        if vote["abstention_reason"]:
            tally.abstentions[vote["abstention_reason"]] += 1
    for name, tally in agenda.tallies.items():
        tally.not_asked = wanted[name] - tally.votes
    _log_troubles(agenda, 0 if is_decided else agenda.schedule.meetings - len(meetings))
    stops = [f"{t.judge}: {t.stopped}" for t in agenda.tallies.values() if t.stopped]
    if stops and all(vote["outcome"] is None for vote in votes):
        raise ServiceError(f"no judge gave a vote ({'; '.join(stops)})", "JUDGES_FAILED")
    if votes and agenda.options.output is not None:
        write_votes(pl.DataFrame(votes, infer_schema_length=None).to_dict(), agenda.options.output)
    return votes


def _log_troubles(agenda: Agenda, meetings_left: int) -> None:
    tallies = agenda.tallies.values()
    for tally in tallies:
        who = quoted(tally.judge)
        if tally.stopped:
            log.warning(
                "Judge %s stopped: %s. Mend that and run again to go on", who, tally.stopped
            )
        if tally.abstentions:
            reasons = "; ".join(f"{why} ({n:,})" for why, n in tally.abstentions.most_common(4))
            log.warning("Judge %s abstained: %s", who, reasons)
    if skipped := sum(tally.skipped for tally in tallies):
        log.warning(
            "Skipped %s by conflicted judges; an audit needs them to measure self-preference",
            counted(skipped, "call"),
        )
    has_budget = (agenda.options.max_calls, agenda.options.max_cost) != (None, None)
    if meetings_left and has_budget and not all(tally.stopped for tally in tallies):
        calls = meetings_left * agenda.schedule.fewest_calls // agenda.schedule.meetings
        log.warning(
            "The budget left %s for the next run. It buys whole pairs: both orders, every judge",
            counted(calls, "call"),
        )


def as_comparisons(votes: Sequence[Mapping[str, Any]], numbers: Sequence[str] = ()) -> Comparisons:
    """The votes without their texts. Of `numbers`, those that every vote has become features."""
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
    # As from a file, these are columns that the answers merely have, until a task names them.
    return Comparisons._of(
        replace(Comparisons(**columns, features=features)._set, unusable=unusable)
    )
