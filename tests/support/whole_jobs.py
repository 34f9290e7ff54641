"""Jobs that between them use every kind of task, every option and every value of one."""

from functools import cache
from typing import get_args

import numpy as np

import evenhand as eh
from evenhand._core.tasks.options import LengthShape, Rule
from tests.support.crowds import Arena
from tests.support.simulation import ALL_CONTROLS, FAMILIES, against_baseline, arrays, simulate

VOTES = 12_000
ROWS = np.arange(VOTES)
SIDES = ("model_a", "model_b", "outcome")


@cache
def columns():
    return simulate(0, VOTES, per_prompt=6, correlation=0.5)[0]


def votes(*only, **changes):
    return eh.Comparisons(**{name: columns()[name] for name in only or columns()} | changes)


def labelled():
    """A person has cast one of the votes on every fifth prompt."""
    return votes(judge=np.where(ROWS % 30 == 0, "human", columns()["judge"]))


def untidy():
    """With weights, abstentions, ties, mechanical votes, unknown orders and changed set-ups."""
    outcome = np.select([ROWS % 41 == 0, ROWS % 7 == 0], [np.nan, 0.5], columns()["outcome"])
    return votes(
        outcome=outcome,
        weight=ROWS % 5 / 2,
        mechanical=ROWS % 53 == 0,
        order_known=ROWS % 11 > 0,
        judge_fingerprint=np.where(ROWS % 4, "one", "other"),
    )


def named(column, count):
    return votes(**{column: np.char.add("n", (ROWS // 6 % count).astype(str))})


def arena(voters_in="voter"):
    columns = Arena(votes=VOTES, spam=200, weighted=True).columns(0)
    columns[voters_in] = columns.pop("voter")
    return eh.Comparisons(**columns, both_bad=columns["outcome"] == 0.5)


def pinned():
    is_old = (columns()["model_a"] != "m4") & (columns()["model_b"] != "m4")
    old = eh.Comparisons(**{name: column[is_old] for name, column in columns().items()})
    return {"pin": eh.run_local(eh.Fit(old), device="cpu"), "baseline": "m0"}


def bare(count, models, prompts=0):
    a, b, y, (delta,) = arrays(0, count, models, 1)
    prompt = np.random.default_rng(0).integers(prompts, size=count) if prompts else None
    return eh.Comparisons(a, b, y, length_difference=delta, prompt_id=prompt)


def unbeaten():
    a, b, outcome = (columns()[name] for name in SIDES)
    return votes(outcome=np.select([a == "m4", b == "m4"], [1, 0], outcome))


# For each job: its kind, what makes its votes, and its options or what makes those.
JOBS = {
    "plain": (eh.Fit, votes, {}),
    "large": (eh.Fit, lambda: bare(150_000, 100, 30_000), {}),
    "many models": (eh.Fit, lambda: bare(VOTES, 600, 3000), {}),
    "thin": (eh.Fit, lambda: bare(60, 8), {"baseline": 0}),
    "gate": (eh.Fit, votes, {"baseline": "m0", "exact": "m1", "ridge": 0.01}),
    "untidy": (eh.Fit, untidy, {"baseline": "m0"}),
    "unbeaten": (eh.Fit, unbeaten, {"baseline": "m0"}),
    "pooled labels": (eh.Fit, labelled, {}),
    "voters": (eh.Fit, lambda: named("voter", 40), {"baseline": "m0"}),
    "both bad": (eh.Fit, arena, {}),
    "window and exclusions": (
        eh.Fit,
        lambda: votes(
            time=ROWS * 3600.0,
            voter=np.char.add("n", (ROWS % 40).astype(str)),
            judge=np.where(ROWS % 97, columns()["judge"], "retired"),
        ),
        {
            "since": "1970-01-05",
            "until": "1971-05-10",
            "exclude_model": "m4",
            "exclude_judge": "retired",
            "exclude_voter": "n3",
        },
    ),
    "criteria": (eh.Fit, lambda: named("criterion", 2), {}),
    "categories": (eh.Fit, lambda: named("category", 2), {"by_category": True, "baseline": "m0"}),
    "all controls": (eh.Fit, votes, {"controls": ALL_CONTROLS, "families": FAMILIES}),
    "own control": (eh.Fit, lambda: votes(features={"tone": np.sin(ROWS)}), {"controls": ["tone"]}),
    "per judge": (eh.Fit, votes, {"per_judge": True, "baseline": "m0"}),
    "order unknown": (eh.Fit, votes, {"order_unknown": True, "baseline": "m0"}),
    **{shape: (eh.Fit, votes, {"length_shape": shape}) for shape in get_args(LengthShape)},
    "prompt effects": (
        eh.Fit,
        lambda: eh.Comparisons(**against_baseline(0, prompts=1000)[0]),
        {"prompt_effects": True, "baseline": "m0"},
    ),
    "gold": (eh.Fit, labelled, {"gold": "human", "baseline": "m0"}),
    "pin": (eh.Fit, votes, pinned),
    "bootstrap": (eh.Fit, votes, {"bootstrap": 20, "seed": 3}),
    "bootstrap of tallies": (eh.Fit, lambda: votes(*SIDES), {"bootstrap": 20, "controls": []}),
    "bootstrap of weights": (
        eh.Fit,
        lambda: votes(*SIDES, "length_a", "length_b", weight=1 + ROWS % 2),
        {"bootstrap": 20},
    ),
    "descent": (eh.Fit, lambda: bare(VOTES, 6), {"steps": 30, "learning_rate": 0.5}),
    "audit": (eh.Audit, untidy, {"families": FAMILIES}),
    "audit of voters": (eh.Audit, arena, {}),
    "audit of a crowd of judges": (eh.Audit, lambda: arena("judge"), {}),
    "audit by gold": (eh.Audit, labelled, {"gold": "human", "controls": ["length", "style"]}),
    **{rule: (eh.Arbitrate, votes, {"rule": rule}) for rule in get_args(Rule) if rule != "learned"},
    "learned": (eh.Arbitrate, labelled, {"rule": "learned", "gold": "human"}),
    "recusal": (eh.Arbitrate, untidy, {"families": FAMILIES, "recusal_weight": 0.25, "quorum": 2}),
}


def options_of(job):
    options = JOBS[job][2]
    return options() if callable(options) else options


@cache
def task_of(job):
    kind, make_votes, _ = JOBS[job]
    return kind(make_votes(), **options_of(job))
