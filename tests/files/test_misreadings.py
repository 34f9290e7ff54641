"""Files that could be taken for something they are not, and so give a wrong board."""

import json

import pytest

import evenhand as eh


@pytest.fixture
def read(tmp_path):
    """Each text is a CSV file, with " / " between its lines."""

    def read(*texts, **options):
        paths = [tmp_path / f"file{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text.replace(" / ", "\n"))
        return eh.read(paths, **options).to_pandas()

    return read


@pytest.mark.parametrize("copies", [1, 4000])
def test_a_record_without_the_mapped_key_does_not_fall_back(tmp_path, copies):
    vote = {"model_a": "p", "model_b": "q", "winner": "model_a"}
    path = tmp_path / "votes.jsonl"
    path.write_text(f"{json.dumps(vote | {'human': 'model_b'})}\n{json.dumps(vote)}\n" * copies)
    outcomes = eh.read(path, columns={"winner": "human"}).to_pandas().outcome
    assert list(outcomes.fillna(-1)) == [0, -1] * copies


@pytest.mark.parametrize(
    ("text", "columns", "outcomes"),
    [
        ("question_id,model,turn,score / 81,p,1,9 / 81,p,2,3 / 81,q,1,8 / 81,q,2,2", {}, [1, 1]),
        ("question_id,model_id,score / 1,p,0 / 1,q,1", {}, [0]),
        (
            "prompt_id,model,metric,score / 1,p,x,9 / 1,p,y,3 / 1,q,x,8 / 1,q,y,2",
            {"category": "metric"},
            [1, 1],
        ),
        ("winner,loser,outcome / p,q,0.5 / p,q,tie / p,q,1", {}, [0.5, 0.5, 1]),
        ("winner,loser,is_tie / p,q,true / p,q,false", {}, [0.5, 1]),
        ("winner,loser,even / p,q,yes / p,q,", {"tie": "even"}, [0.5, 1]),
        ("winner,loser,res / p,q,tie / p,q,win", {"outcome": "res"}, [0.5, 1]),
        ("winner,loser / A,B", {}, [1]),
        ("model_a,model_b,winner,tie / p,q,,1 / p,q,q,0", {}, [0.5, 0]),
        ("model_a,model_b,outcome,score,Score / p,q,1,2,3", {}, [1]),
        ("model_a,model_b,res,winner_tie / p,q,0.5,1 / p,q,1,0", {"outcome": "res"}, [0.5, 1]),
    ],
)
def test_outcomes(read, text, columns, outcomes):
    assert list(read(text, columns=columns).outcome) == outcomes


@pytest.mark.parametrize(
    ("texts", "options", "cause"),
    [
        (["model_a,model_b,winner / p,q,p"], {"columns": {"winner": "humn"}}, "no column 'humn'"),
        (
            ["prompt_id,model,score,acc / 1,p,50,1", "prompt_id,model,score / 1,q,40"],
            {"columns": {"score": "acc"}},
            "lacks the column that gives the scores",
        ),
        (
            ["prompt_id,model,metric,score / 1,p,x,9 / 1,p,y,3 / 1,q,x,8"],
            {},
            "only 'p' is scored by 'y'",
        ),
        (["prompt_id,model_name,score / 1,p,1 / 2,q,0"], {}, "no model column"),
        (["prompt_id,category,model,score / ,c,p,1 / ,c,q,0"], {}, "row 2: prompt_id is empty"),
        (["prompt_id,model,score,answer"], {}, "has no rows"),
        (["winner,loser,outcome / p,q,0"], {}, "can only be win or tie"),
        (["left,right,winner,loser / p,q,left,right"], {}, "look like sides"),
        (["model_1,model_2,chosen,rejected / p,q,A,B"], {}, "look like sides"),
        (["prompt,chosen,rejected / Capital?,Paris,Lyon"], {}, "look like answers"),
        (
            ["model_a,model_b,outcome,winner / p,q,0,0"],
            {"values": {0: "a"}},
            "values has no effect",
        ),
        (
            ["prompt_id,text,model,score / 1,Hi,p,1 / 1,Hi,q,0"],
            {"columns": {"prompt": "text"}},
            "no use for a column mapped to prompt",
        ),
    ],
)
def test_refusals(read, texts, options, cause):
    with pytest.raises(eh.InputError, match=cause):
        read(*texts, **options)


@pytest.mark.parametrize(
    ("texts", "options", "warning"),
    [
        (["model_a,model_b,winner / p,q,model_a"], {"values": {"A": "b"}}, "any of the codes"),
        (["prompt_id,model,score / 1,p,1 / 1,p,0 / 1,q,1"], {}, "count as repeated samples"),
        (
            [
                "prompt_id,model,acc / 1,p,1 / 1,q,0",
                "prompt_id,model,answer / 1,p,a / 1,q,b / 1,r,c",
            ],
            {"columns": {"score": "acc"}},
            "answers by 'r', but no scores",
        ),
    ],
)
def test_warnings(read, caplog, texts, options, warning):
    read(*texts, **options)
    assert warning in caplog.text


def test_a_count_of_messages_is_no_answer(read):
    assert "length_a" not in read("prompt_id,model,score,messages / 1,p,1,2 / 1,q,0,4")


def test_lengths_of_arena_battles():
    battle = {"question_id": 1, "model_a": "p", "model_b": "q", "winner": "model_a"}
    tokens = {"conv_metadata": {"sum_assistant_a_tokens": 3, "sum_assistant_b_tokens": 4}}
    assert (
        "length_a" not in eh.read([battle | tokens, battle | {"conv_metadata": None}]).to_pandas()
    )

    answers = [{"prompt_id": 1, "model": m, "answer": m * 7, "sample": {"n": 1}} for m in "pq"]
    assert list(eh.read([battle | tokens], answers).to_pandas().length_a) == [7]

    chat = [{"role": role, "content": "four"} for role in ["user", "assistant"] * 2]
    whole = battle | {"turn": 2, "conversation_a": chat, "conversation_b": chat}
    assert list(eh.read([whole]).to_pandas().length_a) == [len("four\nfour")]
