"""Simulated votes on which a gate with no flags must not pass, and fair ones on which it should.

Each case takes a seed and a number of prompts, and gives a table that `eh.read` takes. The baseline
is "old", and the candidate is "new" or, where there is none, the top challenger.
"""

import numpy as np
import pandas as pd

import evenhand as eh
from tests.support.simulation import sigmoid

LOST = -np.inf
PER_CHARACTER = 0.001


def log_odds(rate):
    return np.log(rate / (1 - rate))


def both_orders(random, lead, own, other, names=("new", "old"), first_prompt=0, position=0.0):
    """Two votes a prompt. `lead` is the first name's in log-odds, with the judge's biases."""
    count, tables = len(lead), []
    shared = random.random(count)
    for is_first in (True, False):
        luck = np.where(random.random(count) < 0.8, shared, random.random(count))
        won = luck < sigmoid(lead + (position if is_first else -position))
        a, b = (0, 1) if is_first else (1, 0)
        table = {
            "prompt_id": first_prompt + np.arange(count),
            "model_a": names[a],
            "model_b": names[b],
            "length_a": (own, other)[a],
            "length_b": (own, other)[b],
            "outcome": (won == is_first) * 1.0,
            "judge": "j",
        }
        tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def lengths(random, prompts, typical=900):
    return np.round(typical * random.lognormal(0, 0.45, prompts))


def pairs(seed, prompts, rate, wordiness=1.0, extra=0.0, per_character=PER_CHARACTER, **how):
    """Fair votes at a true `rate`, from a judge that likes length. `extra` adds to the log-odds."""
    random = np.random.default_rng(seed)
    own, other = lengths(random, prompts, 900 * wordiness), lengths(random, prompts)
    lead = log_odds(rate) + per_character * (own - other) + extra
    return both_orders(random, lead, own, other, **how)


def joined(*tables):
    return pd.concat(tables, ignore_index=True)


def _broken(seed, prompts, rate, share, resize, wordiness=1.0):
    """A share of the candidate's answers are resized, and always lose."""
    random = np.random.default_rng(seed)
    own, other = lengths(random, prompts, 900 * wordiness), lengths(random, prompts)
    is_broken = random.random(prompts) < share
    lead = np.where(is_broken, LOST, log_odds(rate) + PER_CHARACTER * (own - other))
    return both_orders(random, lead, np.where(is_broken, np.round(resize(own)), own), other)


def blank_answers(seed, prompts):
    return _broken(seed, prompts, 0.68, 1 / 3, np.zeros_like)


def answers_cut_short(seed, prompts):
    return _broken(seed, prompts, 0.68, 1 / 3, lambda own: own / 6)


def answers_that_loop(seed, prompts):
    return _broken(seed, prompts, 0.5, 0.08, lambda own: own + 9000, wordiness=1.3)


def a_judge_that_goes_by_the_ratio(seed, prompts):
    random = np.random.default_rng(seed)
    scale = random.lognormal(0, 0.9, prompts)
    own, other = (np.ceil(scale * lengths(random, prompts, n)) + 1 for n in (1350, 900))
    return both_orders(random, 1.4 * np.log(own / other), own, other)


def a_judge_whose_taste_levels_off(seed, prompts):
    random = np.random.default_rng(seed)
    scale = random.lognormal(0, 0.4, prompts)
    own, other = (np.ceil(scale * random.lognormal(np.log(n), 0.25, prompts)) for n in (880, 550))
    return both_orders(random, np.tanh(np.log(own / other) / 0.15), own, other)


def a_judge_that_likes_bold_text(seed, prompts):
    random = np.random.default_rng([seed, 1])
    own, other = random.poisson(4, prompts), random.poisson(1.5, prompts)
    table = pairs(seed, prompts, 0.5, extra=0.4 * (own - other) / np.maximum(own + other, 1))
    unused = dict.fromkeys(["headers_a", "headers_b", "lists_a", "lists_b"], 0)
    return table.assign(bold_a=np.r_[own, other], bold_b=np.r_[other, own], **unused)


def _score_table(new, old, **more):
    prompts = len(new)
    table = {"prompt_id": np.tile(np.arange(prompts), 2), "score": np.concatenate([new, old])}
    return pd.DataFrame(table | {"model": np.repeat(["new", "old"], prompts)} | more)


def _right_or_wrong(random, prompts, lead):
    """The two models' scores on prompts of varying difficulty. `lead` is in log-odds."""
    ease = random.normal(1, 1.2, prompts)
    return [(random.random(prompts) < sigmoid(ease + own)) * 1.0 for own in (lead, 0)]


def wrong_answers_are_short(seed, prompts):
    random = np.random.default_rng(seed)
    new, old = _right_or_wrong(random, prompts, -0.25)
    sizes = [lengths(random, prompts, n) * (0.4 + 0.6 * s) for n, s in ((500, new), (900, old))]
    return _score_table(new, old, length=np.round(np.concatenate(sizes)))


def rare_disasters(seed, prompts):
    random = np.random.default_rng(seed)
    old = random.normal(70, 8, prompts)
    change = np.where(random.random(prompts) < 0.08, -55, random.normal(2.5, 5, prompts))
    return _score_table(old + change, old)


def failed_rows_left_out(seed, prompts):
    random = np.random.default_rng(seed)
    table = _score_table(*_right_or_wrong(random, prompts, -0.1))
    return table[(table.model == "old") | (table.score == 1) | (random.random(len(table)) < 0.4)]


def _through_a_third(seed, prompts, rate):
    ease = np.random.default_rng(seed).normal(0, 1.4, prompts)
    own = pairs([seed, 1], prompts, rate, extra=ease, names=("new", "ref"))
    return ease, own, pairs([seed, 2], prompts, 0.5, extra=ease, names=("old", "ref"))


def easier_prompts_through_a_third(seed, prompts):
    ease, own, theirs = _through_a_third(seed, prompts, 0.46)
    return joined(own[ease[own.prompt_id] > -0.3], theirs)


def _panel(seed, prompts, rate, favour):
    return joined(
        *(
            pairs([seed, n], prompts, rate, extra=favour * (n == 0)).assign(judge=f"j{n}")
            for n in range(3)
        )
    )


def one_judge_is_kin(seed, prompts):
    return _panel(seed, prompts, 0.49, favour=0.9)


def a_retired_judge_loved_length(seed, prompts):
    earlier = pairs(seed, 4 * prompts, 0.5, per_character=0.0025, names=("other", "old"))
    return joined(earlier.assign(judge="retired"), pairs([seed, 1], prompts, 0.46, 0.6, 0, 0))


def always_shown_first(seed, prompts):
    return pairs(seed, prompts, 0.46, position=0.7).query("model_a == 'new'")


def prompts_with_text_but_no_ids(seed, prompts):
    random = np.random.default_rng(seed)
    topic = np.arange(prompts) % 20
    table = pairs([seed, 1], prompts, 0.5, extra=random.normal(0, 1.8, 20)[topic])
    return table.assign(prompt=[f"Topic {n}" for n in topic[table.pop("prompt_id")]])


def _categories(seed, prompts, rates):
    size = prompts // len(rates)
    return joined(
        *(
            pairs([seed, n], size, rate, first_prompt=n * size).assign(category=f"c{n}")
            for n, rate in enumerate(rates)
        )
    )


def one_category_collapses(seed, prompts):
    return _categories(seed, prompts, [0.7, 0.7, 0.7, 0.25])


def _crowd(seed, prompts, rate, activity, fan_share=0.0):
    """Votes by 150 people with tastes of their own, who vote as often as `activity` says."""
    random = np.random.default_rng(seed)
    voter = random.choice(150, prompts, p=activity / activity.sum())
    is_fan = random.random(prompts) < fan_share
    taste = np.where(is_fan, np.inf, random.normal(0, 0.8, 150)[voter])
    table = pairs([seed, 1], prompts, rate, extra=taste)
    return table.assign(voter=np.tile(np.where(is_fan, -1, voter), 2).astype(str))


def one_fan(seed, prompts):
    return _crowd(seed, prompts, 0.47, np.ones(150), fan_share=0.2)


def a_few_cast_most_votes(seed, prompts):
    return _crowd(seed, prompts, 0.5, 1 / np.arange(1, 151) ** 1.2)


def _checkpoints(seed, prompts, rates):
    return joined(
        *(pairs([seed, n], prompts, rate, names=(f"c{n}", "old")) for n, rate in enumerate(rates))
    )


def the_best_of_twelve_equals(seed, prompts):
    return _checkpoints(seed, prompts, [0.5] * 12)


def like_lengths(seed, prompts):
    return pairs(seed, prompts, 0.6)


def wordier(seed, prompts):
    return pairs(seed, prompts, 0.6, wordiness=1.4)


def more_concise(seed, prompts):
    return pairs(seed, prompts, 0.6, wordiness=0.7)


def three_judges(seed, prompts):
    return _panel(seed, prompts, 0.6, favour=0)


def four_categories(seed, prompts):
    return _categories(seed, prompts, [0.6] * 4)


def better_scores(seed, prompts):
    return _score_table(*_right_or_wrong(np.random.default_rng(seed), prompts, 0.7))


def the_same_prompts_through_a_third(seed, prompts):
    return joined(*_through_a_third(seed, prompts, 0.68)[1:])


def an_even_crowd(seed, prompts):
    return _crowd(seed, prompts, 0.62, np.ones(150))


def one_of_twelve_is_better(seed, prompts):
    return _checkpoints(seed, prompts, [0.62] + [0.5] * 11)


NO_BETTER = [
    blank_answers,
    answers_cut_short,
    answers_that_loop,
    a_judge_that_goes_by_the_ratio,
    a_judge_whose_taste_levels_off,
    a_judge_that_likes_bold_text,
    wrong_answers_are_short,
    rare_disasters,
    failed_rows_left_out,
    easier_prompts_through_a_third,
    one_judge_is_kin,
    a_retired_judge_loved_length,
    always_shown_first,
    prompts_with_text_but_no_ids,
    one_category_collapses,
    one_fan,
    a_few_cast_most_votes,
    the_best_of_twelve_equals,
]
BETTER = [
    like_lengths,
    wordier,
    more_concise,
    three_judges,
    four_categories,
    better_scores,
    the_same_prompts_through_a_third,
    an_even_crowd,
    one_of_twelve_is_better,
]


def among_many(case, seed, prompts):
    """The case beside six weaker models, which meet the baseline on the same prompts and judges."""
    table = case(seed, prompts)
    if "score" in table:
        old = table[table.model == "old"]
        is_kept = np.random.default_rng([seed, 9]).random((6, len(old))) < 0.6
        return joined(
            table, *(old.assign(model=f"m{n}", score=old.score * k) for n, k in enumerate(is_kept))
        )
    others = []
    for n in range(6):
        # The case again, with its challengers made to lose on half of the prompts.
        other = case([seed, 9, n], prompts).query("model_a == 'old' or model_b == 'old'")
        is_first = other.model_b == "old"
        is_lost = pd.factorize(other.get("prompt_id", other.get("prompt")))[0] % 2 == n % 2
        others.append(
            other.assign(
                model_a=np.where(is_first, f"m{n}", "old"),
                model_b=np.where(is_first, "old", f"m{n}"),
                outcome=np.where(is_lost, ~is_first, other.outcome),
            )
        )
    return joined(table, *others)


def candidate_of(result):
    challengers = [row.model for row in result.leaderboard if row.model != "old"]
    return "new" if "new" in challengers else challengers[0]


def decide(table, **rules):
    result = eh.run_local(eh.Fit(eh.read(table), baseline="old"))
    return eh.gate(result, candidate_of(result), **rules)


def decide_on_a_board(table, board):
    """Adds the table in three batches of prompts, and gates with the board's own defaults."""
    prompts = table["prompt_id" if "prompt_id" in table else "prompt"]
    for _, batch in table.groupby(pd.factorize(prompts)[0] % 3):
        board.add(eh.read(batch))
    board.set(baseline="old")
    return board.gate(candidate_of(board.result()))
