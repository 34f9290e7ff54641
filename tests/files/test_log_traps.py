"""Real logs that are easy to misread: failed graders, reducers, shuffles and shared names."""

import json
import re
from pathlib import Path

import pytest

import evenhand as eh
from tests.support.command import command

LOGS = Path(__file__).parent / "tool_logs"
GRADERS, MT_BENCH = LOGS / "promptfoo/graders.json", LOGS / "mt_bench/single.jsonl"


def inspect(trap):
    return {name: LOGS / f"inspect/traps/{trap}_{name}.eval" for name in ("old", "new")}


def lm_eval(trap):
    folder = LOGS / "lm_eval/traps" / trap
    return {name: list(folder.glob(f"*{name}/samples_*")) for name in ("old", "new")}


def read(source, metric=None):
    return eh.read(source, columns={"score": metric} if metric else None)


def fit(source, metric=None, **options):
    return eh.run_local(eh.Fit(read(source, metric), baseline="old", **options))


def rate(result):
    return pytest.approx(result.standing("new").vs_baseline.estimate, abs=1e-3)


def whose_failures(votes):
    """How many of the scores that "old" lacks are its grader's failure, and how many are not."""
    rows = votes.to_pandas()
    assert set(rows.model_b) == {"old"}
    missing = rows[rows.compared_score_b.isna()]
    return missing.grader_failed_b.sum(), (~missing.grader_failed_b).sum()


@pytest.mark.parametrize(
    ("files", "metric", "votes", "expected", "decision"),
    [
        (["promptfoo_factuality.json"], "score", 40, 0.5, "inconclusive"),
        (["old=length_old.eval", "new=length_new.eval"], None, 200, 0.395, "fail"),
        (["old=max_old.eval", "new=max_new.eval"], None, 30, 0.7, "pass"),
        (["old=rows_old.eval", "new=rows_new.eval"], None, 40, 0.75, "pass"),
        (["old=choices_old.eval", "new=choices_new.eval"], None, 40, 0.75, "pass"),
        (["old=same_old.eval", "new=same_new.eval"], None, 40, 0.75, "pass"),
        (["old=lmeval_ids/*old/samples*", "new=lmeval_ids/*new/samples*"], None, 40, 0.625, "pass"),
        (
            ["old=lmeval_old/*old/s*", "new=lmeval_old/*new/s*"],
            "exact_match,strict",
            40,
            0.625,
            "pass",
        ),
        (["mtbench_single.jsonl"], None, 100, 0.5, "inconclusive"),
        (["byfile/old.jsonl", "byfile/new.jsonl"], None, 30, 2 / 3, "inconclusive"),
    ],
)
def test_the_reference_logs_go_through_the_gate(
    data, monkeypatch, files, metric, votes, expected, decision
):
    monkeypatch.chdir(data / "cases/logs")
    flags = [
        "--baseline",
        "old",
        "--format",
        "json",
        *(["--column", f"score={metric}"] * bool(metric)),
    ]
    gated = json.loads(command("gate", *files, "--candidate", "new", *flags).stdout)
    assert gated["vs_baseline"]["estimate"] == pytest.approx(expected, abs=1e-3)
    assert gated["decision"] == decision
    assert json.loads(command("fit", *files, *flags).stdout)["votes"] == votes


def test_promptfoo_abstains_where_any_kind_of_grader_was_down_but_not_where_it_found_fault():
    for metric in ("score", "pass", "judged"):
        votes = read(GRADERS, metric)
        assert (len(votes), votes.abstentions, whose_failures(votes)) == (8, 4, (4, 0))
    assert read(GRADERS, "names").abstentions == 0


def test_promptfoos_failed_grades_are_known_by_their_words_once_its_keys_are_sorted(tmp_path):
    output = GRADERS.read_text().replace("The grader has gone fishing", "API error: 503 Down")
    (tmp_path / "sorted.json").write_text(json.dumps(json.loads(output), sort_keys=True))
    assert read(tmp_path / "sorted.json", "score") == read(GRADERS, "score")


def test_a_promptfoo_metric_is_mechanical_only_if_all_its_assertions_are():
    is_mechanical = {m: fit(GRADERS, m).summary.mechanical for m in ("score", "judged", "names")}
    assert is_mechanical == {"score": False, "judged": False, "names": True}


def test_a_providers_error_is_not_pinned_on_the_grader():
    rows = read(LOGS / "promptfoo/providers.json", "score").to_pandas()
    assert rows.compared_score_b.isna().sum() == 1
    assert "grader_failed_b" not in rows


def test_inspect_tells_a_graders_failures_from_the_models():
    assert whose_failures(read(inspect("graded"))) == (4, 1)
    assert list(fit(inspect("graded")).summary.settings.controls.names) == ["length"]


def test_an_older_inspect_logs_missing_grade_is_no_wrong_answer(tmp_path):
    log = json.loads((LOGS / "inspect/old.json").read_text())
    log["samples"][1]["scores"]["match"]["explanation"] = "Grade not found in model output: Hm."
    (tmp_path / "old.json").write_text(json.dumps(log))
    votes = read({"old": tmp_path / "old.json", "new": LOGS / "inspect/new.json"})
    assert whose_failures(votes) == (1, 0)


@pytest.mark.parametrize("metric", ["match", "unit_tests"])
def test_a_mechanical_score_gets_no_length_control_unless_it_is_asked_for(metric, tmp_path):
    result = fit(inspect("rambling"), metric)
    assert (rate(result), list(result.effects)) == (0.75, [])
    assert "as the scores come from a mechanical check" in eh.gate(result, "new").reason
    assert fit(inspect("rambling"), metric, controls=["length"]).length_coefficient != 0

    read(inspect("rambling"), metric).write(tmp_path / "saved.csv")
    assert eh.read(tmp_path / "saved.csv") == read(inspect("rambling"), metric)
    board = eh.open_board("kept", tmp_path / "boards.sqlite")
    board.add(eh.read(tmp_path / "saved.csv"))
    board.pin()
    assert rate(board.result(baseline="old")) == 0.75


def test_beside_judged_votes_the_lengths_of_mechanical_ones_count_for_nothing():
    mechanical, judged = read(inspect("rambling"), "match"), read(inspect("graded"))
    stretched = mechanical.to_pandas().assign(length_a=lambda rows: 50 * rows.length_a)
    one, other = (
        eh.run_local(eh.Fit(eh.Comparisons.concat([part, judged]), baseline="old"))
        for part in (mechanical, eh.read(stretched))
    )
    assert one.length_coefficient == other.length_coefficient != 0


def test_epochs_are_reduced_as_the_log_says():
    best = fit(inspect("best"), "match")
    assert (best.votes, rate(best)) == (12, 0.75)
    mean = fit(inspect("best"), "match,mean")
    assert (mean.votes, rate(mean)) == (12 * 9, 0.5 + (1 / 3 - 1 / 2) / 2)


def test_the_best_of_three_is_not_set_against_single_answers():
    with pytest.raises(eh.InputError, match=r"single answers, but .* scores max of 3 epochs"):
        read({"old": inspect("rambling")["old"], "new": inspect("best")["new"]}, "match")


def test_shuffled_rows_and_choices_meet_by_their_content_under_any_tasks_name():
    result = fit(inspect("shuffled"))
    assert (result.votes, rate(result)) == (12, 0.75)


def test_lm_eval_documents_meet_by_their_content():
    by_question = {}
    for name, (path,) in lm_eval("shuffled").items():
        for line in map(json.loads, path.read_text().splitlines()):
            by_question.setdefault(line["doc"]["question"], {})[name] = line["acc"]
    rows = read(lm_eval("shuffled")).to_pandas()
    found = zip(rows.compared_score_a, rows.compared_score_b, strict=True)
    assert sorted(found) == sorted((each["new"], each["old"]) for each in by_question.values())


def test_lm_eval_rows_that_name_no_filter_go_by_the_results_file():
    for metric, right in (("exact_match,plain", 5), ("exact_match,upper", 1)):
        assert read(lm_eval("unnamed_filters"), metric).to_pandas().compared_score_a.sum() == right


@pytest.mark.parametrize("columns", [None, {"judge": "judge.0"}])
def test_mt_benchs_failed_grades_abstain(columns):
    votes = eh.read(MT_BENCH, columns=columns)
    assert whose_failures(votes) == (2, 0)
    assert set(votes.to_pandas().outcome.dropna()) == {0.5}


@pytest.mark.parametrize("metric", [None, "match"])
def test_a_log_in_which_every_sample_erred_says_so(metric):
    with pytest.raises(eh.InputError, match=r"all_failed.eval: every sample failed.*is down"):
        read([inspect("rambling")["old"], LOGS / "inspect/traps/all_failed.eval"], metric)


def test_samples_with_one_text_are_told_apart_by_their_metadata(tmp_path):
    for name in ("old", "new"):
        log = json.loads((LOGS / f"inspect/{name}.json").read_text())
        for place, sample in enumerate(log["samples"][:: 1 if name == "old" else -1]):
            setting = {"metadata": {"repository": sample["target"]}, "events": []}
            sample |= setting | {"id": place, "input": "Mend the bug.", "target": ""}
        (tmp_path / f"{name}.json").write_text(json.dumps(log))
    as_logged = read([LOGS / "inspect/old.json", LOGS / "inspect/new.json"])
    hidden = read([tmp_path / "old.json", tmp_path / "new.json"])
    assert sorted(hidden.to_pandas().outcome) == sorted(as_logged.to_pandas().outcome)


def test_the_advice_for_two_logs_of_one_model_leads_to_the_right_board():
    old, new = inspect("shuffled").values()
    advice = re.search(r"as in (old=FILE new=FILE)", command("fit", old, new).stderr)[1]
    files = advice.replace("FILE", "{}").format(old, new).split()
    done = command("gate", *files, "--candidate", "new", "--baseline", "old")
    assert "beats 'old' 75.0% of the time" in done.stdout
