"""Telling a ceiling on reported tokens from honest counts."""

import random

import pytest

from evenhand._judges.truncation import cut_short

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
