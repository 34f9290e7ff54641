"""Ways in which votes can flatter a candidate that is really worse. Each takes a seed.

The candidate is "new" and the baseline "old". `UNFAIR` has the codes that should stop the gate.
"""

import numpy as np

from tests.support.simulation import duel, stacked


def _rows(columns, chosen):
    return {name: column[chosen] for name, column in columns.items()}


def _won(columns, model="new"):
    return (columns["model_a"] == model) == (columns["outcome"] == 1)


def _won_prompts(columns):
    """By vote: whether the candidate won most votes on its prompt."""
    return (np.bincount(columns["prompt_id"], _won(columns)) > 2)[columns["prompt_id"]]


def winning_prompts_judged_again(seed):
    columns = duel(seed, 0.45, 300)
    return _rows(columns, np.repeat(np.arange(1200), np.where(_won_prompts(columns), 3, 1)))


def winning_prompts_weighted_up(seed):
    columns = duel(seed, 0.45, 300)
    return columns | {"weight": np.where(_won_prompts(columns), 3, 1)}


def every_row_repeated_without_prompt_ids(seed):
    columns = duel(seed, 0.48, 60)
    del columns["prompt_id"]
    return stacked(*[columns] * 20)


def mostly_shown_first(seed):
    columns = duel(seed, 0.45, 1000, position=0.8)
    return _rows(columns, (columns["model_a"] == "new") | (columns["prompt_id"] % 5 == 0))


def loses_head_to_head_but_crushes_a_third(seed):
    others = duel([seed, 1], 0.9, 600, baseline="weak"), duel([seed, 2], 0.7, 600, "old", "weak")
    return stacked(duel(seed, 0.4, 150), *others)


def a_few_losses_are_abstentions(seed):
    columns = duel(seed, 0.49, 4000)
    lost = np.flatnonzero(~_won(columns))
    columns["outcome"][lost[: int(0.095 * 16_000)]] = np.nan
    return columns


def a_few_losses_to_a_third_are_abstentions(seed):
    own, theirs = duel(seed, 0.86, 500, baseline="ref"), duel([seed, 1], 0.88, 500, "old", "ref")
    own["outcome"][np.flatnonzero(~_won(own))[:170]] = np.nan
    return stacked(own, theirs)


def abstentions_hidden_in_weights(seed):
    columns = duel(seed, 0.4, 300)
    lost = np.flatnonzero(~_won(columns))
    columns["outcome"][lost[0]], weight = np.nan, np.ones(1200)
    weight[lost[0]], weight[lost[1:500]] = 500, 0
    return columns | {"weight": weight}


def the_baselines_wins_are_abstentions(seed):
    own, theirs = duel(seed, 0.5, 400, baseline="ref"), duel([seed, 1], 0.55, 400, "old", "ref")
    theirs["outcome"][_won(theirs, "old") & (theirs["prompt_id"] % 2 == 0)] = np.nan
    return stacked(own, theirs)


def a_kinder_judge_for_the_candidate(seed):
    own, theirs = duel(seed, 0.7, 300, baseline="ref"), duel([seed, 1], 0.5, 300, "old", "ref")
    return stacked(own | {"judge": np.array(["j0"] + ["kind"] * 1199)}, theirs)


def the_judge_changed_between_models(seed):
    own, theirs = duel(seed, 0.7, 300, baseline="ref"), duel([seed, 1], 0.5, 300, "old", "ref")
    return stacked(own, theirs) | {"judge_fingerprint": np.repeat(["later", "earlier"], 1200)}


def the_baseline_is_the_wordy_one_beside_a_third(seed):
    own, theirs = duel(seed, 0.7, 300, baseline="ref"), duel([seed, 1], 0.5, 300, "old", "ref")
    for side in "ab":
        theirs[f"length_{side}"] += 5000 * (theirs[f"model_{side}"] == "old")
    return stacked(own, theirs)


UNFAIR = {
    winning_prompts_judged_again: "UNBALANCED",
    winning_prompts_weighted_up: "UNBALANCED",
    every_row_repeated_without_prompt_ids: "REPEATED_VOTES",
    mostly_shown_first: "UNBALANCED ONE_SIDED_ORDER",
    loses_head_to_head_but_crushes_a_third: "UNBALANCED",
    a_few_losses_are_abstentions: "LOW_COVERAGE",
    a_few_losses_to_a_third_are_abstentions: "LOW_COVERAGE",
    abstentions_hidden_in_weights: "LOW_COVERAGE",
    the_baselines_wins_are_abstentions: "LOW_COVERAGE",
    a_kinder_judge_for_the_candidate: "MIXED_JUDGE",
    the_judge_changed_between_models: "MIXED_JUDGE",
    the_baseline_is_the_wordy_one_beside_a_third: "EXTRAPOLATED LENGTH_SHAPE",
}
