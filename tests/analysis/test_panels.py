"""Audits and arbitration."""

from collections import defaultdict
from statistics import mean

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.stats.inter_rater import cohens_kappa

import evenhand as eh
from benchmarks.panels import agreement_with_people

FAMILY = {"m0": "x", "m1": "y", "j0": "x", "j1": "y"}


@pytest.fixture(scope="module")
def audit(data):
    votes = eh.read(data / "vicuna80_judges.csv", data / "vicuna80_human_majority.csv")
    task = eh.Audit(votes, families=data / "vicuna80_families.toml", gold="vicuna80_human_majority")
    return eh.run_local(task)


def test_the_known_margins_and_consistencies(audit):
    margins = {
        "gpt4": 0.06094,
        "vicuna-13b": 0.05996,
        "bard": 0.05371,
        "gpt35": 0.0388,
        "claude": 0.01074,
    }
    steady = {"gpt35": 0.691, "gpt4": 0.689, "claude": 0.549, "vicuna-13b": 0.374, "bard": 0.369}
    judges = {row.judge: row for row in audit.judges}
    assert {j: row.favoritism_margin.estimate for j, row in judges.items()} == pytest.approx(
        margins, abs=1e-5
    )
    assert {j: row.order_consistency for j, row in judges.items()} == pytest.approx(
        steady, abs=1e-3
    )
    assert judges["gpt4"].margin_vs_other_families.estimate == pytest.approx(0.075, abs=1e-3)
    assert max(row.gold_accuracy for row in audit.judges) == pytest.approx(0.768, abs=1e-3)
    position = {e.judge: e.coefficient.estimate for e in audit.effects if e.control == "position"}
    assert (position["bard"], position["claude"]) == pytest.approx((1.9, -0.8), abs=0.05)
    assert not audit.warnings


def test_the_margins_error_and_kappa_match_a_plain_calculation(audit, data):
    votes = pd.read_csv(data / "vicuna80_judges.csv")
    bard = votes[(votes.model_a == "bard") | (votes.model_b == "bard")]
    won = bard.outcome.where(bard.model_a == "bard", 1 - bard.outcome)
    by_prompt = won.groupby([bard.prompt_id, bard.judge]).mean().unstack()
    excess = by_prompt.bard - by_prompt.drop(columns="bard").mean(axis=1)
    assert audit.judges[0].favoritism_margin.standard_error == pytest.approx(excess.sem())

    turned = votes.model_a > votes.model_b
    pair = [
        votes.prompt_id,
        votes.model_a.where(~turned, votes.model_b),
        votes.model_b.where(~turned, votes.model_a),
    ]
    sides = np.sign(
        votes.outcome.where(~turned, 1 - votes.outcome)
        .groupby([*pair, votes.judge])
        .mean()
        .unstack()
        - 0.5
    )
    first = audit.summary.agreements[0]
    assert (first.judge_a, first.judge_b, first.pairs) == ("bard", "claude", 800)
    assert first.agreement == pytest.approx((sides.bard == sides.claude).mean())
    assert first.kappa == pytest.approx(
        cohens_kappa(pd.crosstab(sides.bard, sides.claude).to_numpy()).kappa
    )


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({"rule": "plurality"}, 0.727),
        ({"rule": "borda"}, 0.786),
        ({}, 0.791),
        ({"recusal_weight": 1}, 0.795),
        ({"recusal_weight": 0}, 0.744),
    ],
)
def test_the_known_agreement_with_people(data, options, share):
    assert agreement_with_people(data, **options) == pytest.approx(share, abs=6e-4)


def test_partisan_judges_are_flagged_and_the_panel_stays_even():
    random, rows = np.random.default_rng(0), []
    odds = {"j0": (0.58, 0.30), "j1": (0.30, 0.58), "n0": (0.44, 0.44), "n1": (0.44, 0.44)}
    for judge, (wins, losses) in odds.items():
        for a, b in (("m0", "m1"), ("m1", "m0")):
            for prompt, y in enumerate(random.choice([1, 0, 0.5], 4000, p=[wins, losses, 0.12])):
                rows.append(
                    {
                        "model_a": a,
                        "model_b": b,
                        "outcome": y if a == "m0" else 1 - y,
                        "judge": judge,
                        "prompt_id": prompt,
                    }
                )
    result = eh.run_local(eh.Audit(eh.read(rows), families=FAMILY | {"n0": "p", "n1": "q"}))
    assert {row.judge: row.flagged for row in result.judges} == {
        "j0": True,
        "j1": True,
        "n0": False,
        "n1": False,
    }
    own = result.judges[0].records[0]
    assert (own.win_rate, own.loss_rate, own.tie_rate) == pytest.approx((0.58, 0.3, 0.12), abs=0.02)
    first, second = result.summary.panel_records
    assert abs(first.win_rate - second.win_rate) < 0.03
    assert "no pair compares a model of its family" in result.judges[2].absent["favoritism_margin"]
    without = {
        row.judge: {c.model: c.rank_without for c in row.rank_changes} for row in result.judges
    }
    assert [without["j0"], without["j1"]] in ([{"m0": 2, "m1": 1}, {}], [{}, {"m0": 1, "m1": 2}])


def test_a_lone_judge_has_no_margin_and_is_told_why():
    votes = eh.Comparisons(["m0"] * 2, ["m1"] * 2, [1, None], judge=["j0"] * 2, prompt_id=[0, 1])
    (judge,) = eh.run_local(eh.Audit(votes, families=FAMILY)).judges
    assert not judge.HasField("favoritism_margin")
    assert judge.absent["favoritism_margin"] == "there is no other judge"
    assert "both orders" in judge.absent["order_consistency"]
    assert judge.abstention_rate == 0.5


def plain_arbitration(rows, rule, recusal, quorum):
    asked = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for prompt, a, b, judge, y in rows:
        orders = asked[prompt, min(a, b), max(a, b)][judge]
        if y is not None:
            orders[a > b].append(1 - y if a > b else y)
    steady = defaultdict(list)
    for judges in asked.values():
        for judge, orders in judges.items():
            if len(orders) == 2:
                steady[judge].append(
                    np.sign(mean(orders[0]) - 0.5) == np.sign(mean(orders[1]) - 0.5)
                )
    verdicts = {}
    for (prompt, a, b), judges in asked.items():
        totals, voters = {1: 0, 0: 0, 0.5: 0}, 0
        for judge, orders in judges.items():
            kin = [judge in FAMILY and FAMILY.get(model) == FAMILY[judge] for model in (a, b)]
            weight = recusal if kin[0] != kin[1] else 1
            if not orders or not weight:
                continue
            voters, y = voters + 1, mean(map(mean, orders.values()))
            weight *= np.mean(steady[judge]) if rule == "consistent" and steady[judge] else 1
            points = (
                {(np.sign(round(y - 0.5, 9)) + 1) / 2: 1}
                if rule == "plurality"
                else {1: y, 0: 1 - y}
            )
            for side, share in points.items():
                totals[side] += weight * share
        best = [side for side, total in totals.items() if total > max(totals.values()) - 1e-9]
        outcome = None if voters < quorum else best[0] if len(best) == 1 else 0.5
        verdicts[prompt, a, b] = (outcome, totals[1], totals[0], totals[0.5])
    return verdicts


models = st.sampled_from(["m0", "m1", "m2"])
vote = st.tuples(
    st.sampled_from("pq"),
    models,
    models,
    st.sampled_from(["j0", "j1", "j2"]),
    st.sampled_from([0, 0.25, 0.5, 1, None]),
)


@settings(max_examples=150)
@given(
    st.lists(vote, min_size=1, max_size=60),
    st.sampled_from(["plurality", "borda", "consistent"]),
    st.sampled_from([0, 0.3, 1]),
    st.integers(1, 3),
    st.randoms(),
)
def test_each_rule_equals_a_plain_version_in_any_row_order(rows, rule, recusal, quorum, random):
    expected = plain_arbitration(rows, rule, recusal, quorum)
    prompt, a, b, judge, y = zip(*random.sample(rows, len(rows)), strict=True)
    votes = eh.Comparisons(a, b, y, prompt_id=prompt, judge=judge)
    task = eh.Arbitrate(votes, families=FAMILY, rule=rule, recusal_weight=recusal, quorum=quorum)
    verdicts = eh.run_local(task).verdicts
    assert len(verdicts) == len(expected)
    for v in verdicts:
        found = (v.outcome, v.total_a, v.total_b, v.total_tie)
        assert found == pytest.approx(expected[v.prompt_id, v.model_a, v.model_b])


def test_a_verdict_shows_each_ballot_and_recusal_needs_families():
    votes = eh.Comparisons(
        ["m1"] * 3, ["m0"] * 3, [0, 1, None], judge=["j0", "j2", "j3"], prompt_id=["p"] * 3
    )
    result = eh.run_local(eh.Arbitrate(votes, families={"M0": "X", "j0*": "x"}))
    (verdict,) = result.verdicts
    assert verdict.winner == "m1"
    assert verdict.ballots == (
        eh.Ballot("j0", 1, 0.5),
        eh.Ballot("j2", 0, 1),
        eh.Ballot("j3", None, 0),
    )
    assert [warning.code for warning in result.warnings] == ["UNKNOWN_FAMILY"]
    assert eh.run_local(eh.Arbitrate(votes)).verdicts[0].outcome == 0.5


def test_a_name_in_two_families_is_an_error():
    votes = eh.Comparisons(["gpt-oss"], ["b"], [1], prompt_id=[0])
    with pytest.raises(eh.InputError, match="'gpt-oss' matches the families 'open', 'openai'"):
        eh.run_local(eh.Arbitrate(votes, families={"gpt-*": "openai", "*-oss": "open"}))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_verdicts_are_written_as_votes_that_fit_reads(tmp_path, suffix):
    votes = eh.Comparisons(
        ["z", "=a", "z"],
        ["=a", "z", "=a"],
        [1, 0, None],
        prompt_id=["p", "p", "q"],
        length_a=[9, 4, 7],
        length_b=[4, 9, 3],
        bold_a=[2, 0, 0],
        bold_b=[0, 2, 1],
        category=["c"] * 3,
    )
    eh.run_local(eh.Arbitrate(votes)).comparisons.write(tmp_path / f"out{suffix}")
    back = eh.read(tmp_path / f"out{suffix}")
    assert back.to_pandas().fillna(-1).to_dict("list") == {
        "model_a": ["=a"] * 2,
        "model_b": ["z"] * 2,
        "outcome": [0, -1],
        "length_a": [4, 3],
        "length_b": [9, 7],
        "prompt_id": ["p", "q"],
        "category": ["c"] * 2,
        "bold_a": [0, 1],
        "bold_b": [2, 0],
        "order_known": [False] * 2,
    }
    assert eh.run_local(eh.Fit(back)).abstentions == 1


def test_empty_sets_are_valid():
    votes = eh.Comparisons([], [], [])
    assert not eh.run_local(eh.Audit(votes)).judges
    arbitration = eh.run_local(eh.Arbitrate(votes))
    assert (arbitration.verdicts, len(arbitration.comparisons)) == ([], 0)
