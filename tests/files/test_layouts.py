"""The many ways of writing down a winner, the flags that reach them, and the advice in errors."""

import json
import os
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import polars as pl
import pytest

import evenhand as eh
from evenhand._files.sources import json_lines
from tests.support.command import command
from tests.support.files import outcomes, raw_rate, read, table

ONE_HOT = table(
    "model_a,model_b,winner_model_a,winner_model_b,winner_tie",
    "p,q,1,0,0",
    "p,q,0,1,0",
    "p,q,0,0,1",
)
CODED = table("model_a,model_b,acceptedIndex", *["good,bad,0"] * 9, "good,bad,1")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (ONE_HOT + "\np,q,0,0,0", {}, [1, 0, 0.5, None]),
        (ONE_HOT.replace("1", "TRUE").replace("0", "false").replace("_", " "), {}, [1, 0, 0.5]),
        (
            table(
                "model_a,model_b,winner", "p,q,tie (inconsistent)", "p,q,Assistant B", "p,q,[[A]]"
            ),
            {},
            [0.5, 0, 1],
        ),
        (
            table("model_a,model_b,winner", "p,q,0.0", "p,q,2", "p,q,-1", "p,q,q"),
            {"values": {0: "A", 2: "tie", "-1": "abstain"}},
            [1, 0.5, None, 0],
        ),
        (table("model_a,model_b,winner", "B,A,A"), {"values": {"a": "a"}}, [1]),
        (table("model_a,model_b,outcome,pick", "p,q,1,B"), {"columns": {"winner": "pick"}}, [0]),
        (
            table("model_a,model_b,outcome", "p,q,1", "p,q,2"),
            {"columns": {"winner": "outcome"}, "values": {1: "a", 2: "b"}},
            [1, 0],
        ),
        (
            table(
                "model_a,model_b,score_a,score_b", "p,q,7,3", "p,q,pass,PASS", "p,q,,1", "p,q,0,5%"
            ),
            {},
            [1, 0.5, None, 0],
        ),
        (table("model_a,model_b,score_a,score_b,outcome", "p,q,7,3,0"), {}, [0]),
        (
            table("model_a,model_b,x,y,outcome", "p,q,7,3,0"),
            {"columns": {"score_a": "x", "score_b": "y"}},
            [1],
        ),
        (table("winner,loser,draw", "p,q,no", "q,p,yes"), {}, [1, 0.5]),
    ],
)
def test_each_layout_gives_the_right_outcomes(tmp_path, content, options, expected):
    assert outcomes(read(tmp_path, content, **options)) == expected


@pytest.mark.parametrize(
    "header", ["winner,loser", "Chosen,Rejected", "chosen_model,rejected_model"]
)
def test_winner_and_loser_have_no_order(tmp_path, header):
    votes = read(tmp_path, table(header, *["p,q"] * 7, *["q,p"] * 3))
    assert raw_rate(votes, "p") == pytest.approx(0.7)
    with pytest.raises(eh.InputError, match="position control needs the order"):
        eh.run_local(eh.Fit(votes, controls=["position"]))


def test_preference_data_gives_lengths_or_asks_for_its_models():
    chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "Yes."}]
    row = {"chosen": chat, "rejected": "No, not at all.", "by": "p", "other": "q"}
    with pytest.raises(eh.InputError, match="--column winner=NAME --column loser=NAME"):
        eh.read([row])
    frame = eh.read([row], columns={"winner": "by", "loser": "other"}).to_pandas()
    assert frame[["model_a", "outcome", "length_a", "length_b"]].values.tolist() == [
        ["p", 1, 4, 15]
    ]


@pytest.mark.slow
def test_following_each_errors_advice_gives_the_right_board(tmp_path):
    (tmp_path / "v.csv").write_text(CODED)
    first = command("fit", tmp_path / "v.csv").stderr
    assert "outcome=NAME only where 1 means that A wins" in first
    mapping = re.search(r"--column \w+=NAME", first)[0].replace("NAME", "acceptedIndex").split()
    second = command("fit", tmp_path / "v.csv", *mapping).stderr
    assert "row 2: winner is '0'" in second
    values = re.search(r"--values CODE\S+", second)[0]
    for code in "012":
        values = values.replace("CODE", code, 1)
    best = json.loads(
        command("fit", tmp_path / "v.csv", *mapping, *values.split(), "--format", "json").stdout
    )["leaderboard"][0]
    assert (best["model"], best["raw_win_rate"]) == ("good", pytest.approx(0.9))


@pytest.mark.parametrize(
    ("content", "options", "complaint"),
    [
        (ONE_HOT, {"columns": {"outcome": "winner_model_a"}}, "would make each tie a loss"),
        (ONE_HOT + "\np,q,1,1,0", {}, "row 5: .*must add up to 1"),
        (table("model_a,model_b,winner_model_a,winner_model_b", "p,q,0,0"), {}, "row 2: .*add up"),
        (table("model_a,model_b,score_a", "p,q,1"), {}, "score_a and score_b go together"),
        (table("model_a,model_b,outcome", "p,q,2"), {}, "1 means that A wins.*as winner"),
        (table("model_a,model_b,outcome", "p,q,1"), {"values": {1: "b"}}, "values has no effect"),
        (CODED, {"columns": {"winner": "acceptedIndex"}, "values": {0: 1}}, "must be a, b, tie"),
        (
            CODED,
            {"columns": {"winner": "acceptedIndex"}, "values": {0: "a"}},
            "row 11: winner is '1'",
        ),
        (table("winner,loser", "tie,tie"), {}, "a tie must name both models"),
        (
            table("model_a,model_b,outcome,x", "p,q,1,2"),
            {"columns": {"answer_a": "x"}},
            "go together",
        ),
        (
            table("model_a,model_b,outcome,x", "p,q,1,2"),
            {"columns": {"reference": "x"}},
            "no use for",
        ),
        (
            table("model_a,model_b,outcome,x", "p,q,1,2"),
            {"columns": {"judge": "x.y"}},
            "nothing at 'x.y'",
        ),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", {}, "Git LFS pointer"),
    ],
)
def test_what_would_be_a_guess_or_have_no_effect_is_refused(tmp_path, content, options, complaint):
    with pytest.raises(eh.InputError, match=complaint):
        read(tmp_path, content, **options)


NESTED = [
    {"runs": [{"name": "p"}, {"name": "q"}], "Feedback": {"best": best, "a.b": 1}, "input": text}
    for best, text in ((0, "x"), (1, "y"), (None, "y"))
]


@pytest.mark.parametrize("form", ["list", "jsonl", "csv", "parquet", "pandas"])
def test_dotted_paths_reach_into_any_format(tmp_path, form):
    path, frame = tmp_path / f"v.{form}", pd.DataFrame(NESTED)
    pl.DataFrame(NESTED).write_parquet(tmp_path / "v.parquet")
    frame.to_json(tmp_path / "v.jsonl", orient="records", lines=True)
    frame.map(json.dumps).to_csv(tmp_path / "v.csv", index=False)
    paths = {"model_a": "runs.0.name", "model_b": "runs[-1].name", "winner": "feedback.best"}
    votes = eh.read(
        {"list": NESTED, "pandas": frame}.get(form, path),
        columns=paths | {"prompt_id": "input", "category": "input"},
        values={0: "a", 1: "b"},
    )
    found = votes.to_pandas()
    assert (outcomes(votes), set(found.model_b), found.category.nunique()) == (
        [1, 0, None],
        {"q"},
        2,
    )
    assert found.prompt_id.tolist() == found.category.tolist()


def chat(*replies):
    return [
        {"role": r, "content": c}
        for text in replies
        for r, c in (("user", "?"), ("assistant", text))
    ]


def lengths_of_a(rows, **options):
    return eh.read(rows, **options).to_pandas().length_a.tolist()


def test_mt_bench_rows_are_measured_by_their_turn_and_arenas_whole(tmp_path):
    vote = {"model_a": "p", "model_b": "q", "winner": "tie", "judge": ["j", "pair"]}
    vote |= {"conversation_a": chat("one", "second"), "conversation_b": chat("", "")}
    turns = [vote | {"question_id": 81, "turn": turn} for turn in (1, 2)]
    pd.DataFrame(turns).to_csv(tmp_path / "saved.csv")
    assert lengths_of_a(turns) == lengths_of_a(tmp_path / "saved.csv") == [3, 6]
    assert lengths_of_a(turns[1:]) == [6]
    assert lengths_of_a([vote | {"question_id": "4f2a", "turn": 2}]) == [10]
    for source in (turns, pl.DataFrame(turns), pd.DataFrame(turns)):
        assert set(eh.read(source).to_pandas().judge) == {"j"}


def test_arenas_other_dumps_give_lengths():
    vote = {"model_a": "p", "model_b": "q", "winner": "model_a"}
    metadata = {"sum_assistant_a_tokens": 10, "sum_assistant_b_tokens": 30}
    assert lengths_of_a([vote | {"conv_metadata": metadata}]) == [10]
    listed = {
        "response_a": '["ab", null, "c"]',
        "response_b": '["x"]',
        "winner_model_a": 1,
        "winner_model_b": 0,
    }
    assert lengths_of_a([{"model_a": "p", "model_b": "q", **listed}]) == [5]


def test_a_mapped_column_is_used_or_refused_in_other_tools_files():
    row = {"question_id": 1, "model_1": "p", "model_2": "q", "g1_winner": "tie", "g2_winner": "?"}
    row |= {"answer_1": "x", "answer_2": "yyy", "topic": "maths", "lead": 4}
    mapped = {
        "answer_a": "answer_1",
        "answer_b": "answer_2",
        "category": "topic",
        "refs_difference": "lead",
    }
    frame = eh.read([row], columns=mapped).to_pandas()
    assert frame[["model_a", "length_a", "category", "refs_difference"]].values.tolist() == [
        ["p", 1, "maths", 4],
        ["q", 3, "maths", -4],
    ]
    with pytest.raises(eh.InputError, match="MT-Bench, in which outcome cannot be mapped"):
        eh.read([row], columns={"outcome": "lead"})


def alpaca(preference, **more):
    row = {"instruction": "q", "output_1": "old", "output_2": "newer", "preference": preference}
    return row | {"generator_1": "mine", "generator_2": "mine"} | more


def test_alpacaeval_with_one_name_for_two_versions_or_with_rounding():
    votes = eh.read([alpaca(p) for p in (2, 2, 2, 2.0000000001, 1, -1)])
    assert (raw_rate(votes, "mine (side 2)"), votes.abstentions) == (pytest.approx(0.8), 1)
    with pytest.raises(eh.InputError, match="no votes, as every row compares a model with itself"):
        eh.read([alpaca(1.5, output_2="old")])


def arena_hard(model, *scores):
    return [
        {"question_id": n, "model": model, "games": [{"score": s} for s in scores]}
        for n in range(20)
    ]


def test_one_odd_arena_hard_score_is_a_counted_abstention(caplog):
    assert (
        eh.read(arena_hard("m", "A>B", "B>A") + arena_hard("n", "A>=B", "A=B")[:1]).abstentions == 1
    )
    assert (
        "item 20: 'A>=B' is missing or unknown for Arena-Hard; counted as abstentions: 1"
        in caplog.text
    )


def test_a_baseline_with_judgments_is_that_model_unless_it_beats_itself():
    new = arena_hard("new", "B>A", "A>B")
    assert eh.read(new + arena_hard("old", "A>B", "A>B"), baseline="old").models == ["new", "old"]
    # Taken for the model judged against, `old` would lose every vote to a `new` that is no better.
    both_beat_it = eh.read(new + arena_hard("old", "B>A", "A>B"), baseline="old")
    assert both_beat_it.models == ["baseline", "new", "old"]


def test_an_output_that_is_a_pipe_is_written_through_and_a_files_mode_is_kept(tmp_path):
    votes, pipe, file = (
        eh.Comparisons(["p"], ["q"], [1]),
        tmp_path / "pipe.csv",
        tmp_path / "file.csv",
    )
    os.mkfifo(pipe)
    file.touch(0o600)
    with ThreadPoolExecutor() as threads:
        received = threads.submit(pipe.read_text)
        votes.write(pipe)
    votes.write(file)
    assert (pipe.is_fifo(), stat.S_IMODE(file.stat().st_mode)) == (True, 0o600)
    assert received.result() == file.read_text() != ""


LINE = {"model_a": 7, "model_b": "007", "outcome": 0.25, "prompt_id": 1.0, "note": 'say "x": 1'}


@pytest.mark.parametrize(
    ("last", "ending", "is_fast"),
    [
        (LINE, "\n", True),
        (LINE | {"outcome": None, "model_a": "é"}, "\r\n", True),
        (LINE | {"category": "late"}, "\n\n", True),
        (LINE | {"outcome": 3}, "\n \n", True),
        (LINE | {"outcome": True, "note": [1]}, "\n", True),
        (LINE | {"outcome": float("nan")}, "\n", False),
        (LINE | {"model_b": ["x"]}, "\n", False),
        ({name.upper(): value for name, value in LINE.items()}, "\n", False),
        ([3], "\n", False),
        (LINE | {"category": "late"}, "\n", True),
        (LINE | {"outcome": 3}, "\r\n", True),
        (dict(reversed(LINE.items())), "\n", True),
        (LINE | {"note": "ends in \\", "category": "late"}, "\n", True),
        (LINE | {"note": {"category": "inner"}}, "\n", True),
        (LINE | {"model_b": "", "note": "[{"}, "\n", True),
        (LINE | {"model_b": {"note": 1}}, "\n", False),
        (LINE | {"model_b": "[x]"}, "\n", False),
        ({}, "\n", True),
        (LINE, "", False),
        (LINE, ",\n", False),
    ],
)
def test_the_fast_reader_of_json_lines_equals_the_plain_one(
    tmp_path, monkeypatch, last, ending, is_fast
):
    content = "".join(json.dumps(line) + ending for line in [LINE, LINE, last])

    def result():
        try:
            return read(tmp_path, content)
        except eh.InputError as error:
            return str(error)

    plain = result()
    monkeypatch.setattr(json_lines, "SMALLEST_FILE", 0)
    monkeypatch.setattr(json_lines, "PIECE_BYTES", 150)
    assert result() == plain
    found = json_lines.read_flat_lines("votes", content.encode(), json_lines.Headers({}))
    assert (found is not None) == is_fast
