"""Runs the whole solver on CUDA where there is one, and checks device placement where not."""

from dataclasses import replace

import pytest
import torch

from evenhand_server.stats import length_debiased_fit
from evenhand_server.stats.anchoring import anchor
from evenhand_server.stats.arbitration import arbitrate
from evenhand_server.stats.audit import Overlap
from evenhand_server.stats.ballots import gather_ballots
from evenhand_server.stats.covariance import estimate_covariance
from evenhand_server.stats.fit import fit
from evenhand_server.stats.intervals import Intervals
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.rates import debiased_probabilities, win_rates
from evenhand_server.stats.votes import Votes
from tests.simulation import arrays


def inputs(device, votes=6000, models=6, controls=2, prompts=150):
    a, b, y, columns = (torch.from_numpy(x).to(device) for x in arrays(1, votes, models, controls))
    rows = torch.arange(votes, device=device)
    prompt = rows % prompts if prompts else None
    return Votes(models, a, b, y, None, prompt, prompts, rows // 7 % 3, 3), columns


def everything(votes, columns, bootstrap=0, **options):
    fitted = fit(votes, columns, ridge=1e-4, **options)
    intervals = Intervals(fitted, estimate_covariance(fitted, bootstrap))
    rates = win_rates(fitted, columns[0] if len(columns) else None)
    figures = [*intervals.parameters(), *intervals.against(0)[1], *intervals.rank_ranges()]
    return [*figures, *vars(rates).values(), debiased_probabilities(fitted, votes)]


def descent(votes, columns):
    found = length_debiased_fit(6, votes.model_a, votes.model_b, columns[0], votes.outcome, 30, 0.5)
    return [found["debiased_probabilities"], found["model_win_rates"]]


def prompt_effects(votes, columns):
    votes.model_b.zero_()
    return everything(votes, columns, prompt_effects_around=0)


def unbeaten(votes, columns):
    votes.outcome[votes.model_a == 1], votes.outcome[votes.model_b == 1] = 1, 0
    return [fit(votes, columns, ridge=1e-4).utilities, everything(votes, columns)[-1]]


def panel(votes, _):
    ballots = gather_ballots(votes, None)
    verdicts = arbitrate(ballots, ballots.judge == 0, "consistent", 0.5, 1)
    overlap, peers = Overlap.of(ballots, 0), votes.outcome.new_ones(3).bool()
    margin = overlap.favoritism((ballots.model_a == 0).double(), peers)
    return [verdicts.outcome, verdicts.total_a, *margin, overlap.confusions()]


def anchored(votes, columns):
    is_labelled = torch.arange(len(votes.outcome), device=columns.device) % 20 == 0
    pairs = replace(votes, outcome=votes.outcome.where(is_labelled, torch.nan))
    found = anchor(pairs, columns[:1], columns[1:].tanh(), 1e-4, Monitor())
    return [*Intervals(found.fitted, found.covariance, profile=False).parameters()]


CASES = {
    "descent": (descent, {}),
    "clustered": (everything, {}),
    "independent, warm-started": (everything, {"votes": 150_000, "prompts": 0}),
    "no controls": (everything, {"controls": 0}),
    "many models": (everything, {"votes": 40_000, "models": 600, "prompts": 20_000}),
    "per judge": (lambda *given: everything(*given, per_judge=True), {}),
    "bootstrap": (lambda *given: everything(*given, bootstrap=20), {}),
    "prompt effects": (prompt_effects, {}),
    "unbeaten": (unbeaten, {}),
    "panel": (panel, {}),
    "anchored": (anchored, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_tensor_is_made_on_the_inputs_device(case):
    run, shape = CASES[case]
    given = inputs("cpu", **shape)
    with torch.device("meta"):
        found = run(*given)
    torch.testing.assert_close(found, run(*inputs("cpu", **shape)), equal_nan=True)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("case", CASES)
def test_cuda_equals_the_cpu(case):
    run, shape = CASES[case]
    found = run(*inputs("cuda", **shape))
    assert all(tensor.is_cuda for tensor in found)
    expected = run(*inputs("cpu", **shape))
    torch.testing.assert_close(
        found, expected, atol=1e-9, rtol=0, equal_nan=True, check_device=False
    )
