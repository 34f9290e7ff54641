"""Simulated arenas of honest but unlike voters, and spammers to plant in them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit, ndtri

import evenhand as eh
from evenhand_server.stats.intervals.shares import shares_by_model
from evenhand_server.stats.model.votes import Votes

SPAMMERS = {
    "random 1": "disagrees",
    "random 2": "disagrees",
    "random 3": "disagrees",
    "first 1": "favours_a",
    "first 2": "favours_a",
    "contrary 1": "disagrees",
    "contrary 2": "disagrees",
    "fan 1": "favours_model",
    "fan 2": "favours_model",
    "fan 3": "favours_model",
}
CATEGORIES = 5


@dataclass(frozen=True)
class Arena:
    """The spreads are standard deviations in log-odds, but that of sharpness is of its log."""

    votes: int = 20_000
    voters: int = 400
    models: int = 12
    # The spread of the log of the voters' activity.
    activity: float = 1.8
    # The share of all votes that the first voter casts, beyond their own.
    busiest: float = 0.0
    strength: float = 1.0
    sharpness: float = 0.35
    length_taste: float = 0.6
    by_category: float = 0.5
    # The share of voters who ask the same three prompts over and over.
    repeaters: float = 0.1
    weighted: bool = False
    # Each spammer's votes. A fan has their model in a third of them.
    spam: int = 0
    hidden: tuple[str, ...] = ()

    def columns(self, seed):
        random, voters, models = np.random.default_rng(seed), self.voters, self.models
        share = random.lognormal(0, self.activity, voters)
        share *= (1 - self.busiest) / share.sum()
        share[0] += self.busiest
        voter = random.choice(voters, self.votes, p=share)
        voter = np.append(voter, voters + np.arange(len(SPAMMERS)).repeat(self.spam))
        names = np.array([*(f"v{n}" for n in range(voters)), *SPAMMERS])
        count = len(voter)

        def own(values):
            return values(size=len(names))[voter]

        def is_kind(kind):
            return np.char.startswith(names, kind)[voter]

        a = random.integers(models, size=count)
        b = (a + random.integers(1, models, size=count)) % models
        idol = (voter - voters - 6) * models // 5 % models
        seeks = is_kind("fan") & (random.random(count) < 1 / 3) & (a != idol) & (b != idol)
        on_a = random.random(count) < 0.5
        a, b = np.where(seeks & on_a, idol, a), np.where(seeks & ~on_a, idol, b)

        stays = own(random.random) < 0.5
        category = np.where(stays, voter, random.integers(CATEGORIES, size=count)) % CATEGORIES
        strength = self.strength * np.linspace(-1.7, 1.7, models)
        by_category = random.normal(0, self.by_category, (CATEGORIES, models))
        wordiness = 0.3 * strength + random.normal(0, 0.3, models)
        length_a, length_b = (random.lognormal(6.5 + wordiness[m], 0.4).round() for m in (a, b))
        gap = (strength + by_category)[category, a] - (strength + by_category)[category, b]
        logit = np.exp(self.sharpness * own(random.normal)) * gap
        taste = 0.4 + self.length_taste * own(random.normal)
        logit += taste * np.tanh((length_a - length_b) / 600) + 0.1 + 0.2 * own(random.normal)
        outcome = (random.random(count) < expit(logit)).astype(float)
        is_tie = random.random(count) < 0.7 * own(random.random)
        outcome = np.select(
            [
                is_kind("random"),
                is_kind("first"),
                is_kind("fan") & ((a == idol) | (b == idol)),
                is_tie,
                is_kind("contrary"),
            ],
            [random.integers(2, size=count), 1, a == idol, 0.5, 1 - outcome],
            outcome,
        )
        columns = {
            "model_a": np.char.add("m", np.arange(models).astype(str))[a],
            "model_b": np.char.add("m", np.arange(models).astype(str))[b],
            "outcome": outcome,
            "length_a": length_a,
            "length_b": length_b,
            "prompt_id": np.arange(count),
            "category": np.char.add("c", np.arange(CATEGORIES).astype(str))[category],
            "voter": names[voter],
        }
        if self.weighted:
            columns["weight"] = random.choice([0, 0.3, 1, 5, 40], count)

        # A repeat is a copy of one of the voter's first three votes.
        order = voter.argsort(stable=True)
        first = np.searchsorted(voter[order], voter)
        earlier = random.integers(np.minimum(np.bincount(voter)[voter], 3))
        repeats = (own(random.random) < self.repeaters) & (voter > 0) & (voter < voters)
        rows = np.where(repeats, order[first + earlier], np.arange(count))
        return {name: each[rows] for name, each in columns.items() if name not in self.hidden}

    def audit(self, seed):
        return eh.run_local(eh.Audit(eh.Comparisons(**self.columns(seed))), device="cpu")


HONEST = {
    "messy": Arena(),
    "few votes each": Arena(voters=1500, activity=0.6),
    "few busy voters": Arena(voters=8, activity=0.5, repeaters=0),
    "one casts most votes": Arena(busiest=0.8, models=40),
    "equal models, and one casts most": Arena(busiest=0.8, models=40, strength=0, by_category=0),
    "two models": Arena(models=2, strength=0.1),
    "weights": Arena(weighted=True),
    "repeats with no prompt ids": Arena(repeaters=0.5, hidden=("prompt_id",)),
    "categories not recorded": Arena(hidden=("category",)),
    "far apart in every taste": Arena(sharpness=0.5, length_taste=1.5, by_category=1),
}


# How both-bad verdicts bunch. A spread is the share of their variance that a cluster decides.
BOTH_BAD = {
    "few votes": {"votes": 8, "rate": 0.19},
    "rare": {"votes": 200, "rate": 0.005},
    "by prompt": {"votes": 600, "rate": 0.19, "prompts": 30, "by_prompt": 0.6},
    "rare, by prompt": {"votes": 600, "rate": 0.03, "prompts": 30, "by_prompt": 0.9},
    "by voter": {"votes": 2000, "rate": 0.19, "voters": 200, "by_voter": 0.3},
    "by few voters": {"votes": 2000, "rate": 0.1, "voters": 6, "by_voter": 0.3},
    "by both": {
        "votes": 2000,
        "rate": 0.19,
        "prompts": 60,
        "by_prompt": 0.3,
        "voters": 100,
        "by_voter": 0.3,
    },
}


def both_bad_coverage(runs, votes, rate, prompts=0, by_prompt=0, voters=0, by_voter=0):
    """How often the interval holds the true rate. Each run is two models that meet only there."""
    random, run = np.random.default_rng(0), np.arange(runs).repeat(votes)
    latent = random.normal(0, np.sqrt(1 - by_prompt - by_voter), len(run))

    def clusters(count, spread, activity):
        if not count:
            return None
        share = random.lognormal(0, activity, count)
        ids = run * count + random.choice(count, len(run), p=share / share.sum())
        latent[:] += random.normal(0, np.sqrt(spread), runs * count)[ids]
        return torch.from_numpy(ids)

    prompt, voter = clusters(prompts, by_prompt, 0.3), clusters(voters, by_voter, 1.5)
    a = torch.from_numpy(2 * run)
    ties = Votes(2 * runs, a, a + 1, torch.full((len(a),), 0.5).double(), prompt=prompt)
    found = shares_by_model(ties, torch.from_numpy(latent < ndtri(rate)), voter)
    return float(((found.low <= rate) & (rate <= found.high)).double().mean())
