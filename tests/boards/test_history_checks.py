"""A board's past must not carry a model that is no better now."""

import pytest

import evenhand as eh
from tests.support import gate_cases as cases


@pytest.fixture(params=["local", "gateway"])
def board(request, tmp_path):
    if request.param == "local":
        return eh.open_board("history", tmp_path / "boards.sqlite")
    return request.getfixturevalue("client").board(tmp_path.name)


@pytest.mark.parametrize("same_prompts", [True, False])
def test_good_earlier_batches_do_not_pass_a_bad_newest_one(board, same_prompts):
    for n, rate in enumerate([0.7, 0.7, 0.4]):
        board.add(eh.read(cases.pairs(n, 500, rate, first_prompt=0 if same_prompts else 500 * n)))
    assert board.gate("new", baseline="old").blocked_by == ["NEWEST_BATCH"]
    assert board.gate("new", baseline="old", allow="NEWEST_BATCH")
    # Nor does a small batch, added last, hide the bad one.
    board.add(eh.read(cases.pairs(3, 10, 0.7, first_prompt=2000)))
    assert not board.gate("new", baseline="old")


def test_an_equal_model_does_not_pass_once_its_worst_batches_are_retracted(board):
    slices = [cases.pairs(n, 50, 0.5, first_prompt=50 * n) for n in range(40)]
    numbers = [board.add(eh.read(each)).number for each in slices]
    wins = [((each.model_a == "new") == each.outcome).mean() for each in slices]
    for _, number in sorted(zip(wins, numbers, strict=True))[:20]:
        board.retract(number)
    board.set(baseline="old")
    assert board.gate("new", anytime=False).blocked_by == ["RETRACTED"]
    waived = board.gate("new", anytime=False, allow="RETRACTED")
    assert (waived.decision, waived.waivers[0].code) == ("pass", "RETRACTED")
    assert not board.gate("new", anytime=False), "a waiver is for one decision"


def test_voters_are_kept_across_batches(board):
    table = cases.one_fan(0, 600)
    for _, part in table.groupby(table.prompt_id % 3):
        board.add(eh.read(part))
    expected = eh.run_local(eh.Fit(eh.read(table), baseline="old")).standing("new").vs_baseline
    found = board.result(baseline="old").standing("new").vs_baseline
    assert (found.estimate, found.low) == pytest.approx((expected.estimate, expected.low))
    assert sorted(board.export().to_pandas().voter) == sorted(table.voter)
