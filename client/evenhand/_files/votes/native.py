"""The vote files of AlpacaEval, Arena-Hard and MT-Bench, rewritten as Evenhand's columns."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from evenhand._core.errors import InputError
from evenhand._core.text import counted, listed, quoted
from evenhand._core.votes.columns import REQUIRED
from evenhand._core.votes.controls import FEATURE
from evenhand._files.answers.measures import measure
from evenhand._files.answers.rows import AnswerTexts
from evenhand._files.cells.rewriting import Rewrite, prompt_digest, rewrite_rows, turn_id
from evenhand._files.cells.table import ROW, Record, Table, is_blank
from evenhand._files.votes.layouts import judge_name, to_two_sides, with_measures
from evenhand._files.votes.times import time_columns

log = logging.getLogger("evenhand")
UNNAMED_BASELINE = "baseline"
# A model judged against itself wins half the time, to within this many standard errors.
SELF_MATCH_ERRORS = 3
# A preference may be this far outside its range of 1 to 2, through rounding.
ROUNDING = 1e-6
# The key under which a rewritten vote holds a verdict that could not be read.
_UNREADABLE = "#unreadable"
# Columns that mean the same for both sides, so that they can be mapped in any format.
_UNSIDED = ("prompt_id", "judge", "judge_fingerprint", "category", "weight", "order_known", "time")

_ARENA_HARD_COLUMNS = ("games", "model")
# For the answer shown as A: the outcome, and the weight that Arena-Hard itself gives the verdict.
_ARENA_HARD_SCORES = {
    **dict.fromkeys(["A>>B", "B<<A"], (1.0, 3)),
    **dict.fromkeys(["A>B", "B<A"], (1.0, 1)),
    **dict.fromkeys(["A=B", "B=A"], (0.5, 1)),
    **dict.fromkeys(["B>A", "A<B"], (0.0, 1)),
    **dict.fromkeys(["B>>A", "A<<B"], (0.0, 3)),
    "": (None, 1),
}
_MT_BENCH_WINNERS = {"model_1": 1.0, "model_2": 0.0, "tie": 0.5, "error": None, None: None}


def as_votes(table: Table, baseline: str) -> tuple[str, Table]:
    """Returns the kind of vote, for messages, and the votes under Evenhand's column names.

    `baseline` is the name for the side that Arena-Hard 0.1 leaves unnamed.
    """
    if not table.given and not len(table.rows):  # An empty JSON array has no columns to check.
        return "vote", replace(table, names=REQUIRED)
    if table.has("generator_1", "generator_2", "preference"):
        rewrite = partial(_alpaca_eval, _names_for_two_versions(table))
        return "AlpacaEval vote", _rewrite_benchmark(table, "AlpacaEval", rewrite)
    if table.has(*_ARENA_HARD_COLUMNS):
        rewrite = partial(_arena_hard, baseline)
        return "Arena-Hard vote", _rewrite_benchmark(table, "Arena-Hard", rewrite)
    if table.has("g1_winner", "g2_winner"):
        votes = _rewrite_benchmark(table, "MT-Bench", _mt_bench, has_sides=True)
        return "MT-Bench vote", with_measures(votes)
    return f"{table.tool} vote" if table.tool else "vote", to_two_sides(table)


def _rewrite_benchmark(table: Table, tool: str, rewrite: Rewrite, has_sides: bool = False) -> Table:
    """Rewrites a benchmark's records as votes, and copies the user's mapped columns into each.

    Columns of one side can be mapped only if the format `has_sides`. A is then its first model.
    """
    for name in table.mapped:
        is_result = name.startswith(("model", "winner"))
        is_sided = name.endswith(("_a", "_b", "_difference")) and not is_result
        if name not in _UNSIDED and not (has_sides and is_sided):
            raise InputError(
                f"{table.source} is a file of {tool}, in which {name.removeprefix(FEATURE)} cannot "
                "be mapped; leave out that --column"
            )
    left_out, unreadable = [], []
    copied = [*table.mapped, *time_columns(table)]

    def with_mapped(record: Record) -> Iterator[Record]:
        votes = list(rewrite(record))
        if not votes:
            left_out.append(record[ROW])
        mapped = {name: record.get(name) for name in copied}
        for number, vote in enumerate(votes):
            if _UNREADABLE in vote:
                unreadable.append((record[ROW], vote.pop(_UNREADABLE)))
            yield vote | (_swapped(mapped) if number else mapped)

    votes = rewrite_rows(table, tool, with_mapped)
    if left_out:
        rows = counted(len(left_out), "row")
        log.warning("%s: left out %s comparing the baseline with itself", table.source, rows)
    if unreadable:
        row, verdict = unreadable[0]
        problem = f"{quoted(verdict)} is missing or unknown for {tool}"
        if all(vote["outcome"] is None for vote in votes.records()):
            raise table.error(row, f"{problem}, and no other verdict can be read; check the file")
        count = counted(len(unreadable), "such verdict")
        log.warning("%s; counted as abstentions: %s", table.error(row, problem), count)
    return votes


def _swapped(cells: Record) -> Record:
    """The cells with A and B swapped, for the second game of a pair."""
    swapped = {}
    for name, value in cells.items():
        if name.endswith(("_a", "_b")):
            swapped[name[:-1] + ("b" if name.endswith("a") else "a")] = value
        else:
            is_signed = name.endswith("_difference") and not is_blank(value)
            swapped[name] = -float(value) if is_signed else value
    return swapped


def _names_for_two_versions(table: Table) -> set[str]:
    """The names that cover two versions: compared only with themselves, but with other outputs."""
    names, with_others = set(), set()
    for record in table.records():
        sides = {str(record.get("generator_1")), str(record.get("generator_2"))}
        if len(sides) > 1:
            with_others |= sides
        elif record.get("output_1") != record.get("output_2"):
            names |= sides
    names -= with_others
    for name in sorted(names):
        both = listed(f"{name} (side {side})" for side in "12")
        log.warning("%s has one name for two sides that differ, so they are %s", table.source, both)
    return names


def _alpaca_eval(two_versions: set[str], record: Record) -> Iterator[Record]:
    first, second = record["generator_1"], record["generator_2"]
    if first == second:
        if str(first) not in two_versions:
            return
        first, second = f"{first} (side 1)", f"{second} (side 2)"
    vote = {
        "model_a": second,
        "model_b": first,
        "outcome": None,
        "prompt_id": prompt_digest(record["instruction"]),
        "judge": record.get("annotator"),
        "category": record.get("dataset"),
        "order_known": False,
    }
    preference = math.nan if is_blank(record.get("preference")) else float(record["preference"])
    if preference == 0:  # How older files write a tie.
        vote["outcome"] = 0.5
    elif 1 - ROUNDING <= preference <= 2 + ROUNDING:
        vote["outcome"] = min(max(preference - 1, 0), 1)
    elif not math.isnan(preference):
        vote[_UNREADABLE] = preference
    if "output_1" in record:
        vote |= measure(record["output_2"] or "", "_a") | measure(record["output_1"] or "", "_b")
        vote |= {"text_a": record["output_2"], "text_b": record["output_1"]}
    yield vote | {"prompt": record["instruction"]}


def _arena_hard(baseline: str, record: Record) -> Iterator[Record]:
    sides = [record.get("baseline") or baseline, record["model"]]
    if len(record["games"]) not in (1, 2):
        raise ValueError("games must hold one or two games")
    for number, game in enumerate(record["games"] if sides[0] != sides[1] else ()):
        score = ((game and game["score"]) or "").replace(" ", "").strip("[]").upper()
        outcome, weight = _ARENA_HARD_SCORES.get(score, (None, 1))
        vote = {
            "model_a": sides[number],
            "model_b": sides[1 - number],
            "outcome": outcome,
            "weight": weight,
            "prompt_id": record["uid"] if "uid" in record else record["question_id"],
            "judge": record.get("judge"),
            "category": record.get("category"),
            "reason": game and game.get("judgment"),
        }
        yield vote if score in _ARENA_HARD_SCORES else vote | {_UNREADABLE: score}


def _mt_bench(record: Record) -> Iterator[Record]:
    models = record["model_1"], record["model_2"]
    for swapped, game in enumerate(("g1_winner", "g2_winner")):
        outcome = _MT_BENCH_WINNERS.get(record[game])
        vote = {
            "prompt_id": turn_id(record["question_id"], int(record.get("turn", 1))),
            "judge": judge_name(record.get("judge")),
            "model_a": models[swapped],
            "model_b": models[1 - swapped],
            "outcome": 1 - outcome if swapped and outcome is not None else outcome,
            "reason": record.get(f"g{swapped + 1}_judgment"),
            "judge_prompt": record.get("g1_user_prompt"),
            "text_a": record.get(f"answer_{1 + swapped}"),
            "text_b": record.get(f"answer_{2 - swapped}"),
        }
        yield vote if record[game] in _MT_BENCH_WINNERS else vote | {_UNREADABLE: record[game]}


def unnamed_baseline(tables: Sequence[Table], answers: AnswerTexts, given: str | None) -> str:
    """The model that Arena-Hard 0.1's judgments are against, from `given` or the answer files."""
    judgments = [t for t in tables if t.has(*_ARENA_HARD_COLUMNS) and not t.has("baseline")]
    judged = {str(record.get("model")) for table in judgments for record in table.records()}
    if given and given not in judged:
        return given
    others = sorted({model for _, model in answers} - judged)
    if len(others) == 1:
        return others[0]
    if judgments and others:
        raise InputError(
            f"{judgments[0].source} does not name its baseline, and it could be {listed(others)}; "
            "name it with --baseline"
        )
    if given and _is_even_with_baseline(judgments, given):
        log.warning(
            "%s is taken to be the model that all were judged against, itself included. If that "
            "was another, add its answer file",
            quoted(given),
        )
        return given
    if judgments:
        remedy = "name it with --baseline"
        if given:
            remedy = (
                f"{quoted(given)} cannot be that baseline, as its win rate against it is far from "
                "50%"
            )
        message = "%s does not name its baseline, so it is called %s; %s"
        log.warning(message, judgments[0].source, quoted(UNNAMED_BASELINE), remedy)
    return UNNAMED_BASELINE


def _is_even_with_baseline(judgments: Sequence[Table], model: str) -> bool:
    """Whether the model is even with the unnamed baseline, within noise, and so could be it."""
    leads = defaultdict[object, float](float)
    for table in judgments:
        for vote in rewrite_rows(table, "Arena-Hard", partial(_arena_hard, "")).records():
            if model in (vote["model_a"], vote["model_b"]) and vote["outcome"] is not None:
                leads[vote["prompt_id"]] += (vote["outcome"] - 0.5) * (1 if vote["model_a"] else -1)
    return abs(sum(leads.values())) <= SELF_MATCH_ERRORS * math.hypot(*leads.values())
