"""The fast paths of planning, beside their plain versions."""

import json
import random
from collections import Counter

import polars as pl
import pytest

import evenhand as eh
from evenhand._files.cells.chats import NOT_TEXT
from evenhand._files.votes.reading import open_tables
from evenhand._judges.plan import answer_index, seen_prompts
from evenhand._judges.plan.answer_index import AnswerIndex, Prompt
from evenhand._judges.plan.pair_order import PairOrder

CHAT = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "<think>Hm."}]
ODD_CELLS = {
    "prompt_id": [True, 1.0, "1", " 1", None, [1]],
    "model": [" m1", "M1", "m0", "", 1, True, ["m1"]],
    "answer": [None, "", 7, "<think>Hm.</think>No.", "a\n</think>b", NOT_TEXT, CHAT, {"a": 1}],
    "prompt": [None, "Other?", "Why? ", NOT_TEXT, CHAT, CHAT[:1]],
    "messages": [CHAT, "broken"],
    "reference": ["Yes.", "No.", ["Yes."]],
    "category": ["maths", "law", ["law"]],
    "sample": ["1", 2, [1]],
    "system": ["Be brief."],
}


def odd_answers(seed):
    draw = random.Random(seed)
    common = draw.choice([{}, {}, {"prompt": NOT_TEXT}, {"prompt": CHAT}, {"category": "law"}])
    rows = [
        {"prompt_id": p, "prompt": "Why?", "model": f"m{m}", "answer": f"{p}, {m}."} | common
        for p in range(3)
        for m in range(4)
    ]
    draw.shuffle(rows)
    for row in draw.sample(rows, 2):
        column = draw.choice([*ODD_CELLS, "answer", "answer"])
        row[column] = draw.choice(ODD_CELLS[column])
    return rows


def written(rows, path):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        texts = [
            {k: v if isinstance(v, str) else json.dumps(v) for k, v in r.items()} for r in rows
        ]
        pl.DataFrame(texts).write_csv(path)
    return path


@pytest.mark.parametrize("suffixes", [("jsonl", "jsonl"), ("csv", "jsonl"), ("jsonl", "csv")])
def test_skipping_prompts_already_seen_changes_no_index_warning_or_error(
    tmp_path, monkeypatch, caplog, suffixes
):
    def outcome(paths):
        caplog.clear()
        try:
            return AnswerIndex(open_tables(paths, None)).prompts, caplog.messages
        except eh.InputError as error:
            return str(error)

    kinds = set()
    for seed in range(60):
        rows = odd_answers(seed)
        paths = [written(rows[n::2], tmp_path / f"{n}.{end}") for n, end in enumerate(suffixes)]
        fast = outcome(paths)
        with monkeypatch.context() as plain:
            plain.setattr(seen_prompts.SeenPrompts, "find", lambda *_: None)
            assert outcome(paths) == fast, rows
        kinds.add(type(fast))
    assert kinds == {str, tuple}


@pytest.mark.parametrize(("most_characters", "reads"), [(10_000, 8), (0, 20)])
def test_a_prompt_is_read_once_while_there_is_room_to_remember_it(
    monkeypatch, most_characters, reads
):
    rows = [
        {"prompt_id": p, "prompt": "Why?", "model": f"m{m}", "answer": "So."}
        for m in range(4)
        for p in range(5)
    ]
    read, seen = answer_index.read_answer, []
    monkeypatch.setattr(answer_index, "read_answer", lambda *row: seen.append(row) or read(*row))
    monkeypatch.setattr(seen_prompts, "MOST_CHARACTERS", most_characters)
    AnswerIndex(open_tables([rows], None))
    # Each model's first row is read in full too.
    assert len(seen) == reads


def plain_pairs(prompts, baseline, seed):
    """The pairs for these prompts in turn, by the rule that users' cached replies were paid for."""
    draw, counts, pair_counts = random.Random(seed).random, Counter(), Counter()
    groups, used = {}, set()
    for prompt in prompts:
        models = sorted(prompt.positions)
        for first in [baseline] if baseline else sorted(models, key=lambda m: (counts[m], draw())):
            pairs = {m: tuple(sorted([first, m])) for m in models if m != first}
            if free := [m for m in pairs if (prompt.id, pairs[m]) not in used]:
                break
        linked = groups.setdefault(first, {first})
        _, second = min(((counts[m], m in linked, pair_counts[pairs[m]], draw()), m) for m in free)
        counts.update(pairs[second])
        pair_counts[pairs[second]] += 1
        used.add((prompt.id, pairs[second]))
        linked |= groups.get(second, {second})
        groups.update(dict.fromkeys(linked, linked))
        yield pairs[second]


@pytest.mark.parametrize("baseline", [None, "m3"])
@pytest.mark.parametrize("seed", range(10))
def test_a_seed_picks_the_pairs_of_the_plain_rule(baseline, seed):
    draw, models = random.Random(seed), [f"m{m}" for m in range(12)]
    answered = [models, *(draw.sample(models, draw.randint(2, 9)) for _ in range(20))]
    prompts = [Prompt(str(n), positions=dict.fromkeys(own, 0)) for n, own in enumerate(answered)]
    order = list(PairOrder(prompts, baseline, None, seed))
    expected = plain_pairs([prompt for prompt, _, _ in order], baseline, seed)
    assert [(a, b) for _, a, b in order] == list(expected) != []
