"""What a few of people's labels are worth, and what using them costs.

The argument is the number of simulated runs in each setting.
"""

import sys

import numpy as np
import pandas as pd
import torch

import evenhand as eh
from benchmarks.common import DATA, Scorecard, interleaved
from tests.support.simulation import labelled, sigmoid

PAIR = ["prompt_id", "low", "high"]


def coverage(card, runs, labels, skill):
    covered, widths = {"judges": [], "anchored": []}, {"people": [], "anchored": []}
    for seed in range(runs):
        columns, utility = labelled([seed, labels], labels, skill=skill)
        fit = eh.Fit(eh.Comparisons(**columns), gold="human", baseline="m0")
        for row in eh.run_local(fit).summary.anchoring.models:
            if row.model != "m0":
                truth = sigmoid(utility[int(row.model[1:])] - utility[0])
                for name, found in covered.items():
                    found.append(getattr(row, name).low <= truth <= getattr(row, name).high)
                for name, found in widths.items():
                    found.append(getattr(row, name).high - getattr(row, name).low)
    setting = f"{labels} labels, {'biased' if skill else 'useless'} judges"
    share = np.mean(covered["anchored"])
    figure = f"{share:.1%}, and the judges alone {np.mean(covered['judges']):.1%}"
    card.add(f"{setting}: coverage", figure, "93% to 97%", 0.93 <= share <= 0.97)
    ratio = np.mean(widths["anchored"]) / np.mean(widths["people"])
    card.add(f"{setting}: width over the labels' alone", f"{ratio:.2f}", "1.05", ratio <= 1.05)


def sides(votes, *by):
    """The sign of each pair's margin, for the model whose name comes first."""
    is_turned = votes.model_a > votes.model_b
    return np.sign(
        votes.assign(
            prompt_id=votes.prompt_id.astype(str),
            low=votes.model_a.mask(is_turned, votes.model_b),
            high=votes.model_b.mask(is_turned, votes.model_a),
            margin=(votes.outcome - 0.5) * np.where(is_turned, -1, 1),
        )
        .groupby([*PAIR, *by])
        .margin.mean()
    )


def learned_rule(card, draws=50, labels=50):
    judges = eh.read(DATA / "vicuna80_judges.csv").to_pandas()
    people = eh.read(DATA / "vicuna80_human_majority.csv").to_pandas().assign(judge="human")
    names = dict.fromkeys(["model_a", "model_b", "judge"], str)
    judges, people = judges.astype(names), people.astype(names)
    by_judge, truth, accuracies = sides(judges, "judge").unstack(), sides(people), []
    rows = sides(people.assign(row=people.index), "row").reset_index("row").row
    for seed in range(draws):
        drawn = truth.sample(labels, random_state=seed).index
        votes = eh.read(judges, people.loc[rows.loc[drawn]])
        result = eh.run_local(eh.Arbitrate(votes, rule="learned", gold="human"))
        verdicts = result.comparisons.to_pandas().astype({"model_a": str, "model_b": str})
        others = truth.drop(drawn).loc[lambda side: side != 0]
        said = by_judge.assign(learned=sides(verdicts)).reindex(others.index).fillna(0)
        accuracies.append((1 + said.mul(others, axis=0).mean()) / 2)
    mean = pd.DataFrame(accuracies).mean()
    best = mean.drop("learned").max()
    target = f"over the best judge's {best:.1%}"
    card.add(
        "Vicuna-80: learned agrees with people", f"{mean.learned:.1%}", target, mean.learned > best
    )


def cost(card):
    votes = eh.Comparisons(**labelled(0, 1000, prompts=1053, models=20, judges=5)[0])
    plain, anchored = eh.Fit(votes), eh.Fit(votes, gold="human")
    times, _ = interleaved(3, lambda: eh.run_local(plain), lambda: eh.run_local(anchored))
    ratio = times[1] / times[0]
    figure = f"{ratio:.1f}× ({times[1]:.2f} s against {times[0]:.2f} s)"
    card.add(f"{len(votes):,} votes, anchored over plain", figure, "5×", ratio <= 5)


def main(runs=1000):
    torch.set_num_threads(1)
    with Scorecard() as card:
        cost(card)
        learned_rule(card)
        for labels in (100, 400):
            for skill in (1.5, 0):
                coverage(card, runs, labels, skill)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
