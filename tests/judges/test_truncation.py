"""Telling a ceiling on reported tokens from honest counts."""

import random
import re
from itertools import cycle

import pytest

import evenhand as eh
from evenhand._judges.prompt.truncation import cut_short
from tests.support.endpoint import A, completion
from tests.support.texts import KINDS
from tests.support.tools import missing

SHORT = list(range(300, 1500, 37))


@pytest.mark.parametrize("rate", [0.9, 1.4], ids=["English", "Korean"])
@pytest.mark.parametrize(
    ("context", "ceiling"), [(2048, 2048), (4096, 4095), (4096, 2050), (3000, 3000)]
)
@pytest.mark.parametrize(
    "lengths",
    [[*SHORT, 9000], [*SHORT, 3500, 18_820], [18_820], [5000, 7000], range(300, 19_000, 190)],
)
def test_counts_that_stick_at_a_ceiling_are_cut_short(rate, context, ceiling, lengths):
    true = [length for length in lengths for _ in "ab"]
    counts = [(n if n <= context else ceiling, round(n / rate)) for n in true]
    assert cut_short(counts) == [n > context for n in true]


@pytest.mark.parametrize("pairs", [1, 5, 50, 2000])
@pytest.mark.parametrize("rates", [(0.8, 1.1), (0.5, 1.6)], ids=["one language", "many"])
def test_honest_counts_are_left_alone(pairs, rates):
    for seed in range(10):
        draw = random.Random(seed)
        lengths = [250 + int(draw.lognormvariate(6.5, 1)) for _ in range(pairs)]
        assert not any(cut_short(2 * [(int(n * draw.uniform(*rates)), n) for n in lengths]))


@pytest.mark.parametrize(
    "counts",
    [
        [],
        [(None, 9000)],
        [(2048, 2100)] * 20,
        [(100, n) for n in range(200, 9000, 100)],
        [(1000, n) for n in range(200, 1300, 10)],
        [(1000, n) for n in range(400, 900, 10)],
        [(n + 600, n) for n in [*SHORT, 9000]],
    ],
)
def test_stubs_and_equal_prompts_are_left_alone(counts):
    assert cut_short(counts) == [False] * len(counts)


@pytest.fixture(scope="module", params=["openai-community/gpt2", "FacebookAI/xlm-roberta-base"])
def count_tokens(request):
    """Two real tokenizers: one that spends many tokens on Chinese and spaces, and one few."""
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_pretrained(request.param).compile()
    except Exception as error:
        missing(f"the tokenizer {request.param} cannot be downloaded: {error}")
    return lambda text: len(tokenizer.encode(text).ids)


def judged(endpoint, count_tokens, kinds, sizes, context):
    """For each vote, the true tokens of its prompt and whether it abstained."""
    luck, rows, true = random.Random(0), [], {}
    for number, (kind, size) in enumerate(zip(cycle(kinds), sizes)):
        asked = {"prompt_id": number, "prompt": f"Question {number}?"}
        rows.append(asked | {"model": "new", "answer": KINDS[kind](luck, size)})
        rows.append(asked | {"model": "old", "answer": KINDS["prose"](luck, 40 + 7 * number)})

    def respond(request):
        number = int(re.search(r"Question (\d+)", request.prompt)[1])
        true[number] = count_tokens(request.prompt)
        return completion(A, prompt_tokens=min(true[number], context))

    endpoint.respond = respond
    votes = eh.Panel([endpoint.judge()]).judge(rows).to_pandas()
    return list(zip(votes.prompt_id.astype(int).map(true), votes.outcome.isna(), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [*([kind] for kind in KINDS), list(KINDS)], ids="+".join)
def test_by_a_real_tokenizer_no_whole_prompt_abstains(endpoint, count_tokens, kinds):
    sizes = [*range(30, 900, 50), 1000, 2000, 5000]
    votes = judged(endpoint, count_tokens, kinds, sizes, context=10**9)
    assert [abstained for _, abstained in votes] == [False] * 2 * len(sizes)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["prose", "code", "table", "chinese", "a word", "a sentence"])
@pytest.mark.parametrize("long", [[9000], [7000, 8000, 9000, 12_000]], ids=["one", "several"])
def test_by_a_real_tokenizer_a_cut_prompt_abstains(endpoint, count_tokens, kind, long):
    votes = judged(endpoint, count_tokens, [kind], [*range(30, 200, 20), *long], context=2048)
    assert sum(tokens > 2048 for tokens, _ in votes) >= 2 * len(long)
    assert all(abstained == (tokens > 2048) for tokens, abstained in votes)
