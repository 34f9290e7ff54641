"""Seeded, simulated votes with known utilities and biases. It needs only NumPy."""

import numpy as np

STYLES = ("headers", "lists", "bold")
FAMILIES = {"m0": "f0", "j0": "f0", "m1": "f1", "j1": "f1", "m[2-9]*": "other", "j[2-9]": "none"}
PLANTED = {
    "length": 0.001,
    "headers": 0.3,
    "lists": -0.2,
    "bold": 0.1,
    "position": 0.25,
    "family": 0.5,
}
ALL_CONTROLS = ("length", "style", "position", "family")


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def simulate(
    seed,
    votes=2000,
    models=5,
    per_prompt=1,
    correlation=0.0,
    effects=PLANTED,
    spread=0.6,
    capped=False,
):
    """Columns for `Comparisons`, and the true utilities of m0, m1, ...

    With `correlation`, a prompt's votes are on one pair, and that share of them use the same luck.
    Each vote's own probability stays exactly logistic, so the planted values remain the truth.
    The judges go by the difference in length or, if `capped`, by Evenhand's default shape of it.
    """
    random = np.random.default_rng(seed)
    utility = np.linspace(spread, -spread, models)
    prompt = np.arange(votes) // per_prompt
    draw = prompt if correlation else np.arange(votes)
    a = random.integers(models, size=votes)[draw]
    b = (a + random.integers(1, models, size=votes)[draw]) % models
    judge = random.integers(3, size=votes)
    columns = {"prompt_id": prompt, "judge": np.char.add("j", judge.astype(str))}
    for side, model in (("a", a), ("b", b)):
        columns[f"model_{side}"] = np.char.add("m", model.astype(str))
        typical = 700 + 150 * (model % 3)
        columns[f"length_{side}"] = np.round(typical * random.lognormal(0, 0.4, votes)[draw])
        for style in STYLES:
            columns[f"{style}_{side}"] = random.poisson(2, votes)[draw].astype(float)
    features = {
        "length": columns["length_a"] - columns["length_b"],
        "position": 1.0,
        "family": ((a == judge) * 1.0 - (b == judge)) * (judge < 2),
    }
    if capped:
        sizes, shorter = (
            abs(features["length"]),
            np.minimum(columns["length_a"], columns["length_b"]),
        )
        cap = np.minimum(20 * shorter, 4 * np.median(sizes[sizes > 0]))
        features["length"] = features["length"].clip(-cap, cap)
    for style in STYLES:
        x, y = columns[f"{style}_a"], columns[f"{style}_b"]
        features[style] = (x - y) / np.maximum(x + y, 1)
    logit = utility[a] - utility[b] + sum(size * features[name] for name, size in effects.items())
    shared = random.random(votes) < correlation
    luck = np.where(shared, random.random(votes)[prompt], random.random(votes))
    return columns | {"outcome": (luck < sigmoid(logit)).astype(float)}, utility


def against_baseline(seed, prompts=300, models=6, length_effect=0.001):
    """Every model meets m0 once on each prompt. Also each challenger's true `vs_baseline`."""
    random = np.random.default_rng(seed)
    gap = np.linspace(-1.5, 0.5, models - 1)
    prompt, challenger = np.divmod(np.arange(prompts * (models - 1)), models - 1)
    delta = random.normal(100 * (challenger - 2), 500)
    logit = gap[challenger] + random.normal(0, 1.5, prompts)[prompt] + length_effect * delta
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    columns = {
        "model_a": np.char.add("m", (challenger + 1).astype(str)),
        "model_b": ["m0"] * len(prompt),
        "outcome": random.random(len(prompt)) < sigmoid(logit),
        "length_difference": delta,
        "prompt_id": prompt,
    }
    return columns, sigmoid(gap[:, None] + 1.5 * nodes) @ weights / weights.sum()


def arrays(seed, votes, models, controls):
    """Bare (a, b, outcome, columns) for the solver alone."""
    random = np.random.default_rng(seed)
    a = random.integers(models, size=votes, dtype=np.int32)
    b = (a + random.integers(1, models, size=votes, dtype=np.int32)) % np.int32(models)
    columns, utility = random.normal(size=(controls, votes)), random.normal(0, 0.7, models)
    logit = random.logistic(size=votes)
    logit += utility[a] - utility[b]
    logit += np.linspace(0.35, 0.1, controls) @ columns
    return a, b, (logit > 0).astype(float), columns


def duel(seed, rate, prompts, candidate="new", baseline="old", first_prompt=0, position=0.0):
    """Columns for a candidate whose true debiased rate against the baseline is `rate`.

    Two judges see each prompt in both orders, and 80% of a prompt's votes share its luck. They
    favour long answers, and the candidate's are a fifth longer.
    """
    random = np.random.default_rng(seed)
    prompt, turn = np.divmod(np.arange(4 * prompts), 4)
    is_first = turn % 2 == 0
    own, other = (np.round(n * random.lognormal(0, 0.4, prompts))[prompt] for n in (1200, 1000))
    logit = (
        np.log(rate / (1 - rate)) + 0.001 * (own - other) + np.where(is_first, position, -position)
    )
    shared = random.random(len(prompt)) < 0.8
    luck = np.where(shared, random.random(prompts)[prompt], random.random(len(prompt)))
    won = luck < sigmoid(logit)
    return {
        "model_a": np.where(is_first, candidate, baseline),
        "model_b": np.where(is_first, baseline, candidate),
        "outcome": (won == is_first).astype(float),
        "length_a": np.where(is_first, own, other),
        "length_b": np.where(is_first, other, own),
        "prompt_id": first_prompt + prompt,
        "judge": np.where(turn < 2, "j0", "j1"),
    }


def stacked(*parts):
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def by_category(seed, rates, prompts):
    """A `duel` on `prompts` prompts for each category, from a dict of their true rates."""
    return stacked(
        *(
            duel([seed, n], rate, prompts, first_prompt=n * prompts)
            | {"category": np.full(4 * prompts, name)}
            for n, (name, rate) in enumerate(rates.items())
        )
    )


def scores(seed, prompts, models, per_prompt=None):
    """Columns of scores for m0, m1, ..., and their true utilities.

    A score is the model's utility, less the prompt's difficulty, plus Gumbel noise, under which the
    chance of a higher score is exactly logistic. `per_prompt` lists a prompt's possible sizes.
    """
    random, utility = np.random.default_rng(seed), np.linspace(0.6, -0.6, models)
    sizes = random.choice(per_prompt or [models], prompts)
    model = np.concatenate([random.permutation(models)[:size] for size in sizes])
    prompt = np.repeat(np.arange(prompts), sizes)
    score = utility[model] - random.normal(0, 2, prompts)[prompt] + random.gumbel(size=len(model))
    return {
        "prompt_id": prompt,
        "model": np.char.add("m", model.astype(str)),
        "score": score,
    }, utility


def labelled(seed, labels, prompts=200, models=5, judges=3, skill=1.5):
    """Columns of biased judges' votes on all pairs, the labels of "human" on a random few, and
    the people's true utilities of m0, m1, ...

    An answer's quality is its model's utility plus Gumbel noise, so people's choice of the better
    is exactly logistic. Judges see quality times `skill`, and all share a taste for some models.
    """
    random, utility = np.random.default_rng(seed), np.linspace(0.6, -0.6, models)
    quality = utility + random.gumbel(size=(prompts, models))
    length = np.round(random.lognormal(6.5, 0.4, (prompts, models)))
    a, b = (np.tile(side, prompts) for side in np.triu_indices(models, 1))
    prompt = np.arange(len(a)) // (len(a) // prompts)
    gap = quality[prompt, a] - quality[prompt, b]
    taste = np.resize([-0.8, 0.8, 0], models) + random.normal(0, 0.3, (judges, models))
    seen = skill * gap + taste[:, a] - taste[:, b] + random.logistic(size=(judges, len(a)))
    chosen = random.choice(len(a), labels, replace=False)
    pair = np.concatenate([np.tile(np.arange(len(a)), judges), chosen])
    names = [f"j{number}" for number in range(judges)]
    return {
        "model_a": np.char.add("m", a.astype(str))[pair],
        "model_b": np.char.add("m", b.astype(str))[pair],
        "outcome": (np.concatenate([seen.ravel(), gap[chosen]]) > 0).astype(float),
        "length_a": length[prompt, a][pair],
        "length_b": length[prompt, b][pair],
        "prompt_id": prompt[pair],
        "judge": np.repeat([*names, "human"], [len(a)] * judges + [labels]),
    }, utility


def meetings(seed, sides, others, utility, prompts, length_effect=0.001, first_prompt=0):
    """Columns in which, on each prompt, each of `sides` meets one of `others`, in both orders.

    Model n is "mn", and its answers are longer the higher n is. The orders mostly share their luck.
    """
    random = np.random.default_rng(seed)
    prompt, one = np.divmod(np.arange(prompts * len(sides)), len(sides))
    one, other = np.array(sides)[one], random.choice(others, len(one))
    prompt, one, other = (column[one != other] for column in (prompt, one, other))
    own, theirs = (
        np.round((700 + 60 * (m % 10)) * random.lognormal(0, 0.5, len(m))) for m in (one, other)
    )
    chance = sigmoid(utility[one] - utility[other] + length_effect * (own - theirs))
    luck = np.where(
        random.random((2, len(one))) < 0.8, random.random(len(one)), random.random((2, len(one)))
    )
    return {
        "model_a": np.char.add("m", np.concatenate([one, other]).astype(str)),
        "model_b": np.char.add("m", np.concatenate([other, one]).astype(str)),
        "outcome": np.concatenate([luck[0] < chance, luck[1] >= chance]).astype(float),
        "length_a": np.concatenate([own, theirs]),
        "length_b": np.concatenate([theirs, own]),
        "prompt_id": first_prompt + np.tile(prompt, 2),
    }
