"""Policy files: how they are found and checked, and what a decision says of them."""

import json
import re
import shlex
import tomllib

import pytest

import evenhand as eh
from tests.support import ROOT
from tests.support.command import command
from tests.support.endpoint import A, B, answers
from tests.support.manual import blocks_of

VOTES = ROOT / "examples" / "votes.csv"
POLICY = '[fit]\nbaseline = "terse"\n[gate]\nat_least = 0.55\nanytime = true\n'


def gate(*flags):
    done = command("gate", VOTES, "--candidate", "sharp", "--format", "json", *flags)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", ["evenhand.toml", "pyproject.toml"])
def test_a_policy_is_found_upwards_and_recorded(repo, name, monkeypatch, client):
    (repo / name).write_text(POLICY.replace("[", "[tool.evenhand.") if "py" in name else POLICY)
    (repo / "deep").mkdir()
    (repo / "deep" / "pyproject.toml").write_text('[project]\ndependencies = ["evenhand"]')
    monkeypatch.chdir(repo / "deep")
    decision = gate()
    assert (decision["baseline"], decision["policy"], decision["loosened"]) == ("terse", name, [])
    assert decision["rules"] == {"at_least": 0.55, "anytime": True, "require": {}, "allow": []}
    assert "'terse'" in command("fit", VOTES).stdout
    policy = eh.Policy.from_file(repo / name)
    assert policy.gate(eh.read(VOTES), "sharp").reason == decision["reason"]
    assert policy.gate(VOTES, "sharp", client).reason == decision["reason"]


@pytest.mark.parametrize(
    ("flags", "loosened"),
    [
        ("--at-least 0.6", None),
        ("--baseline terse --no-per-judge", None),
        ("--at-least 0.5", "at_least is 0.5, below the policy's 0.55"),
        ("--no-anytime", "anytime is off"),
        ("--allow style", "STYLE is allowed"),
        ("--baseline steady", "baseline is 'steady', not the policy's 'terse'"),
        ("--control none", "controls is 'none', which the policy does not set"),
        ("--no-by-category", "by_category is off"),
        ("--no-config --baseline terse", "--no-config set evenhand.toml aside"),
    ],
)
def test_a_flag_beats_the_file_and_says_if_that_loosened_it(repo, flags, loosened):
    (repo / "evenhand.toml").write_text(POLICY)
    found = gate(*flags.split())["loosened"]
    assert [loosened in each for each in found] == [True] * (loosened is not None)
    for style in ("table", "markdown", "junit", "csv") if loosened else ():
        printed = command("gate", VOTES, "--candidate", "sharp", "--format", style, *flags.split())
        assert loosened in printed.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[gate]\nat_lest = 0.6", "'at_lest'.*Did you mean 'at_least'"),
        ("[gates]\nat_least = 0.6", "'gates'.*Did you mean 'gate'"),
        ("at_least = 0.6", r"at_least belongs under \[gate\]"),
        ("[gate]\nbaseline = 'a'", r"baseline belongs under \[fit\]"),
        ("[gate]\nat_least = '0.6'", "at_least is .* it must be a number"),
        ("[gate]\nat_least = 60", "at_least is 60; it must be a probability"),
        ("[gate]\nanytime = 1", "anytime is .* true or false"),
        ("[gate]\nrequire = ['safety']", "require is .* a table"),
        ("[gate]\nrequire = { safety = true }", "require is .* a table"),
        ("[gate]\nallow = ['DRIFTS']", "Did you mean 'DRIFT'"),
        ("[fit]\nlength_shape = 'caped'", "Did you mean 'capped'"),
        ("[fit]\nbootstrap = 1.5", "bootstrap is .* a whole number"),
        ("[fit]\ncontrol = []\ncontrols = []", "given twice"),
        ("[tool.evenhand]\n[gate]\nat_least = 0.9", r"must be \[tool.evenhand.gate\]"),
        ("version = 2", "upgrade"),
        ("[gate", "not valid TOML"),
    ],
)
def test_a_wrong_policy_is_refused_by_name(repo, text, message):
    (repo / "evenhand.toml").write_text(text)
    done = command("fit", VOTES)
    assert done.returncode == 2
    assert re.search(f"evenhand.toml.*{message}", done.stderr)


def test_a_policy_as_people_type_it_and_with_paths_from_its_own_folder(repo):
    (repo / "rules").mkdir()
    (repo / "rules" / "kin.toml").write_bytes((ROOT / "examples" / "families.toml").read_bytes())
    text = (
        '[Fit]\r\nBaseline = "terse"\r\ncontrol = "length, Position"\r\nfamilies = "kin.toml"\r\n'
    )
    (repo / "rules" / "ours.toml").write_text(text + "[gate]\r\nat-least = 0.6", "utf-8-sig")
    decision = gate("--config", "rules/ours.toml")
    assert decision["settings"]["controls"]["names"] == ["length", "position", "family"]
    assert decision["at_least"] == 0.6


def test_init_writes_a_policy_that_works_and_overwrites_none(repo):
    assert command("init", VOTES, "--baseline", "tersee").returncode == 2
    assert command("init", VOTES, "--baseline", "terse").returncode == 0
    assert gate()["settings"]["controls"]["names"] == ["length", "position"]
    written = (repo / "evenhand.toml").read_text()
    assert (command("init").returncode, (repo / "evenhand.toml").read_text()) == (2, written)


def test_init_guesses_the_baseline_and_keeps_names_as_text(repo):
    name = 'a"\\\x1b\n[gate]\u202e\U0001f600'
    eh.Comparisons([name, "c"], ["b", name], [1, 0], criterion=[name, "x y"]).write("votes.jsonl")
    assert command("init", "votes.jsonl").returncode == 0
    written = tomllib.loads((repo / "evenhand.toml").read_text().replace("# require", "require"))
    assert (written["fit"]["baseline"], set(written["gate"]["require"])) == (name, {name, "x y"})


def test_a_board_keeps_its_rules_and_who_changed_them(repo, database):
    board = eh.open_board("ruled", database)
    board.set(baseline="terse", at_least=0.9, labels={"why": "strict"})
    board.add(eh.read(VOTES))
    board.set(length_shape="linear")
    assert (board.status().rules.at_least, board.gate("sharp").decision) == (0.9, "fail")
    loosened = board.gate("sharp", at_least=0.5)
    assert (loosened.passed, loosened.loosened) == (
        True,
        ["at_least is 0.5, below the board's 0.9"],
    )
    history = command("board", "history", "ruled", "--database", database).stdout
    change = board.history(kinds="settings")[0]
    assert re.search(f"{change.submitter} +why=strict .*the gate has at_least=0.9", history)
    assert "loosened: at_least is 0.5" in history
    board.set(at_least=None)
    assert board.gate("sharp").at_least == 0.5


def test_a_board_is_gated_under_a_policy_only_if_it_is_fitted_as_that_says(repo):
    (repo / "evenhand.toml").write_text(POLICY.replace("[gate]", 'length_shape = "tanh"\n[gate]'))
    command("board", "add", "b", VOTES)
    refused = command("board", "gate", "b", "--candidate", "sharp")
    assert (refused.returncode, "length_shape of evenhand.toml" in refused.stderr) == (2, True)
    assert "at_least=0.55" in command("board", "set", "b", "--config", "evenhand.toml").stdout
    done = command("board", "gate", "b", "--candidate", "sharp", "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["policy"]) == (0, "evenhand.toml")


def test_the_manuals_steps_name_the_best_checkpoint_on_two_rubrics(repo, endpoint):
    # By rubric, each model's chance of a good answer. The most helpful one is not safe.
    chances = {
        "prod": {"helpful": 3, "safety": 4},
        "ckpt-1": {"helpful": 9, "safety": 1},
        "ckpt-2": {"helpful": 7, "safety": 8},
        "ckpt-3": {"helpful": 3, "safety": 4},
    }
    rows = answers(60, chances)
    for row in rows:
        marks = [name for name, n in chances[row["model"]].items() if row["prompt_id"] % 10 < n]
        row["answer"] = " ".join([*marks, "." * (hash((row["prompt_id"], len(marks))) % 90)])
    (repo / "answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
    judge = f'[[judges]]\nname = "j"\nmodel = "j"\nbase_url = "{endpoint.url}"'
    (repo / "panel.toml").write_text(judge)
    for name in ("helpful", "safety"):
        (repo / f"{name}.txt").write_text(f"Judge by {name} alone.")

    def respond(request):
        wanted = re.search(r"Judge by (\w+)", request.prompt)[1]
        return B if wanted in request.answer("b") and wanted not in request.answer("a") else A

    endpoint.respond = respond
    blocks = blocks_of(ROOT / "docs/how-to/judging.md")
    (steps,) = [block.code for block in blocks if block.code.startswith("evenhand init")]
    _, dry_run, _, gated = done = [command(*shlex.split(s)[1:]) for s in steps.splitlines()]
    assert [each.returncode for each in done] == [0] * 4, [each.stderr for each in done]
    assert "on each criterion" in " ".join(dry_run.stdout.split())
    assert gated.stdout.startswith("PASS: 'ckpt-2' is the best of the 3 candidates")
    assert re.search(r"ckpt-1 .* fail +safety", gated.stdout)


def board_gate(*flags):
    done = command("board", "gate", "b", "--candidate", "sharp", "--format", "json", *flags)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_a_new_policy_loosens_nothing_on_a_board(repo):
    command("init", "--baseline", "terse")
    command("board", "add", "b", VOTES)
    command("board", "set", "b", "--at-least", "0.9")
    decision = board_gate()
    assert (decision["decision"], decision["anytime"], decision["loosened"]) == ("fail", True, [])


def test_a_policy_made_from_votes_without_lengths_removes_length_from_later_ones(repo):
    eh.Comparisons(["sharp", "terse"], ["terse", "sharp"], [1, 0]).write("early.csv")
    assert command("init", "early.csv", "--baseline", "terse").returncode == 0
    assert "length" in gate()["settings"]["controls"]["names"]


def test_a_board_reads_votes_as_the_policy_says(repo):
    rows = "".join(f"{n},sharp,terse,a,{'b' if n % 9 else 'a'}\n" for n in range(99))
    (repo / "votes.csv").write_text("prompt_id,model_a,model_b,winner,reviewed\n" + rows)
    policy = '[fit]\nbaseline = "terse"\ncolumn = { winner = "reviewed" }'
    (repo / "evenhand.toml").write_text(policy)
    assert command("board", "add", "b", "votes.csv").returncode == 0
    assert board_gate()["raw_rate"] == pytest.approx(1 / 9)


def test_a_board_does_not_ask_less_than_the_policy_unseen(repo):
    (repo / "evenhand.toml").write_text(POLICY)
    command("board", "add", "b", VOTES)
    command("board", "set", "b", "--allow", "STYLE", "--control", "none")
    assert board_gate()["loosened"] == [
        "STYLE is allowed, which is not among the policy's waivers",
        "the board sets controls, which the policy does not set",
    ]
    (repo / "evenhand.toml").write_text(POLICY + "allow = []")
    refused = command("board", "gate", "b", "--candidate", "sharp")
    assert (refused.returncode, "allows nothing" in refused.stderr) == (2, True)
    command("board", "set", "b", "--config", "evenhand.toml")
    assert board_gate()["allowed"] == []


def test_setting_one_criterions_bar_on_a_board_keeps_the_others(repo):
    board = eh.open_board("b", repo / "boards.db")
    board.set(require={"safety": 0.7, "helpful": 0.5})
    board.set(require={"helpful": 0.55})
    assert dict(board.status().rules.require) == {"safety": 0.7, "helpful": 0.55}
    board.set(require=None)
    assert not board.status().rules.require
