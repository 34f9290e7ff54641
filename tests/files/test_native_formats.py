"""Other tools' files give the rates that their own rules give."""

import json
import re
from statistics import mean

import pytest

import evenhand as eh
from tests.support.files import raw_rate


@pytest.fixture
def native(data):
    return data / "native"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def lengths(votes, model):
    frame = votes.to_pandas().query("model_a == @model")
    return dict(zip(frame.prompt_id, frame.length_a, strict=True))


@pytest.mark.parametrize(
    "name", ["alpacaeval2_annotations.json", "alpacaeval1_annotations_quirks.json"]
)
def test_alpacaeval(native, name):
    rows, votes = json.loads((native / name).read_text()), eh.read(native / name)
    preferences = [row["preference"] or 1.5 for row in rows if row["preference"] is not None]
    assert raw_rate(votes, rows[0]["generator_2"]) == pytest.approx(mean(preferences) - 1)
    assert votes.abstentions == len(rows) - len(preferences)
    assert votes.to_pandas().length_a.tolist() == [len(row["output_2"]) for row in rows]
    with pytest.raises(eh.InputError, match="position control needs the order"):
        eh.run_local(eh.Fit(votes, controls=["position"]))


def test_alpacaevals_baseline_against_itself_is_left_out_aloud(caplog):
    row = {
        "instruction": "Hi",
        "output_1": "",
        "output_2": "x",
        "generator_1": "base",
        "preference": 2,
    }
    assert len(eh.read([row | {"generator_2": "base"}, row | {"generator_2": "new"}])) == 1
    assert "left out 1 row" in caplog.text


@pytest.mark.parametrize("language", ["en", "ko"])
def test_arena_hard_judgments(native, language):
    rows, wins = lines(path := native / f"arenahard_v01_{language}_judgment.jsonl"), []
    for row in rows:
        for game, own_side in zip(row["games"], "BA", strict=True):
            if score := game["score"]:
                wins += [0.5 if "=" in score else float(score[0] == own_side)] * (
                    3 if ">>" in score else 1
                )
    votes = eh.read(path, baseline="named")
    assert "named" in votes.models
    assert len(votes) == 2 * len(rows)
    assert raw_rate(votes, rows[0]["model"]) == pytest.approx(mean(wins))


def test_arena_hard_takes_lengths_and_its_baseline_from_answer_files(native):
    votes = eh.read(*native.glob("arenahard_v01_ko_*"))
    assert votes.models == ["claude-3.7-sonnet", "command-a"]
    for model in votes.models:
        rows = lines(native / f"arenahard_v01_ko_answer_{model}.jsonl")
        assert lengths(votes, model) == {
            r["question_id"]: len(r["choices"][0]["turns"][0]["content"]) for r in rows
        }
    frame = votes.to_pandas().query("model_a == 'command-a'").set_index("prompt_id")
    for ours, theirs in (
        ("headers_a", "header_count"),
        ("lists_a", "list_count"),
        ("bold_a", "bold_count"),
    ):
        same = [
            frame[ours][r["question_id"]] == sum(r["conv_metadata"][theirs].values()) for r in rows
        ]
        assert sum(same) / len(same) >= 0.9
    with pytest.raises(eh.InputError, match=r"line 1: .*'baseline'.*add that model's answer file"):
        eh.read(
            native / "arenahard_v01_ko_judgment.jsonl",
            native / "arenahard_v01_ko_answer_command-a.jsonl",
        )


def test_arena_hard_2(native):
    rows = lines(path := native / "arenahard_v20_answer_o3-mini.jsonl")
    model, games = rows[0]["model"], [{"score": "[[B<A]]"}, {"score": "A<<B"}]
    judged = [
        {"uid": r["uid"], "model": "new", "baseline": model, "category": "hard", "games": games}
        for r in rows
    ]
    new = [{"prompt_id": r["uid"], "model": "new", "answer": "x"} for r in rows]
    votes = eh.read(judged, new, path)
    assert lengths(votes, model) == {
        r["uid"]: len(r["messages"][-1]["content"]["answer"]) for r in rows
    }
    assert raw_rate(votes, model) == 1


def test_mt_bench(native):
    rows, votes = lines(native / "mtbench_gpt-4_pair.jsonl"), eh.read(*native.glob("mtbench*"))
    points = {"model_1": 1, "model_2": 0, "tie": 0.5}
    assert raw_rate(votes, "phi-3") == pytest.approx(
        mean(points[r[f"g{n}_winner"]] for r in rows for n in "12")
    )
    assert votes.to_pandas().model_a.tolist() == ["phi-3", "phi-3-dpo"] * len(rows)
    answers = lines(native / "mtbench_answer_phi-3.jsonl")
    assert lengths(votes, "phi-3") == {
        r["question_id"]: len(r["choices"][0]["turns"][0]) for r in answers
    }


def test_arena_battles(native):
    rows, votes = (
        lines(native / "arenahard_battles.jsonl"),
        eh.read(native / "arenahard_battles.jsonl"),
    )
    assert raw_rate(votes, rows[0]["model_b"]) == mean(row["winner"] == "model_b" for row in rows)
    assert votes.to_pandas().prompt_id.tolist() == [row["question_id"] for row in rows]


def test_chatbot_arena_conversations_give_lengths_and_style(tmp_path):
    import polars as pl

    styled = "# Title\n- one\n2. **two**\n```py\n# comment\n- not a list\n```\n__three__"

    def talk(text):
        return [{"role": "user", "content": "# Hello"}, {"role": "assistant", "content": text}]

    battle = {
        "model_a": "x",
        "model_b": "y",
        "conversation_a": talk(styled),
        "conversation_b": talk("héllo"),
    }
    winners = ["model_a", "model_b", "tie", "tie (bothbad)", "both_bad"]
    pl.DataFrame([battle | {"winner": winner} for winner in winners]).write_parquet(
        tmp_path / "b.parquet"
    )
    frame = eh.read(tmp_path / "b.parquet").to_pandas()
    assert frame.outcome.tolist() == [1, 0, 0.5, 0.5, 0.5]
    measured = frame.loc[0, ["length_a", "headers_a", "lists_a", "bold_a", "length_b", "headers_b"]]
    assert measured.tolist() == [len(styled), 1, 2, 2, 5, 0]


def test_an_unknown_score_names_its_record():
    with pytest.raises(eh.InputError, match=re.escape("item 0: 'A>>>B' is missing or unknown")):
        eh.read([{"question_id": 1, "model": "m", "games": [{"score": "A>>>B"}]}])
