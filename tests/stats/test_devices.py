"""Runs the whole solver on CUDA where there is one, and checks device placement where not."""

from dataclasses import replace

import pytest
import torch

from evenhand_server.stats import length_debiased_fit
from evenhand_server.stats.intervals.bounds import Intervals
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.intervals.rates import debiased_probabilities, win_rates
from evenhand_server.stats.intervals.sparse_intervals import SparseIntervals
from evenhand_server.stats.intervals.uncertainty import find_intervals
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.panel.anchoring import anchor
from evenhand_server.stats.panel.arbitration import arbitrate
from evenhand_server.stats.panel.audit import Overlap
from evenhand_server.stats.panel.ballots import gather_ballots
from evenhand_server.stats.solve.fit import fit
from tests.support.pretend_gpu import Traffic, pretend_gpu
from tests.support.simulation import arrays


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
    pytest.importorskip("scipy")
    votes.outcome[votes.model_a == 1], votes.outcome[votes.model_b == 1] = 1, 0
    return [fit(votes, columns, ridge=1e-4).utilities, everything(votes, columns)[-1]]


def sparse(votes, columns):
    pytest.importorskip("scipy")
    intervals = find_intervals(fit(votes, columns, ridge=1e-4))
    assert isinstance(intervals, SparseIntervals)
    return [*intervals.parameters(), *intervals.against(0)[1]]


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
    "sparse": (sparse, {"votes": 60_000, "models": 1500, "prompts": 0}),
    "sparse, clustered": (sparse, {"votes": 60_000, "models": 1500, "prompts": 20_000}),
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


def assert_agrees_with_the_cpu(found, case):
    run, shape = CASES[case]
    # A GPU sums by atomics, in no fixed order, and a search stops anywhere within its tolerance.
    torch.testing.assert_close(
        found,
        run(*inputs("cpu", **shape)),
        atol=1e-5 if case == "bootstrap" else 1e-6,
        rtol=0,
        equal_nan=True,
        check_device=False,
    )


@pytest.mark.parametrize("case", CASES)
def test_a_pretend_gpu_equals_the_cpu(case):
    run, shape = CASES[case]
    given = inputs("cpu", **shape)
    with pretend_gpu():
        found = run(*given)
    assert_agrees_with_the_cpu(found, case)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("case", CASES)
def test_cuda_equals_the_cpu(case):
    run, shape = CASES[case]
    found = run(*inputs("cuda", **shape))
    assert all(tensor.is_cuda for tensor in found)
    assert_agrees_with_the_cpu(found, case)


@pytest.mark.parametrize("prompts", [0, 1000])
def test_a_batch_of_bootstrap_fits_reads_a_few_times_in_all(prompts):
    fitted = fit(*inputs("cpu", 10_000, 20, prompts=prompts), ridge=1e-4)
    with pretend_gpu() as batched:
        estimate_covariance(fitted, bootstrap=100)
    with Traffic() as one_by_one:
        estimate_covariance(fitted, bootstrap=100)
    assert batched.reads < 30 < 1000 < one_by_one.reads


@pytest.mark.parametrize(
    ("slip", "complaint"),
    [
        (lambda given: given.numpy(), "NumPy cannot read"),
        (lambda given: given + given.cpu(), "mixes host and device"),
        (lambda given: given * torch.from_numpy(given.cpu().numpy()).exp(), "mixes host"),
        (lambda given: given.cpu()[given > 0], "mixes host and device"),
        (lambda given: given + torch.ones(3), "meta"),
    ],
)
def test_the_pretend_gpu_refuses_what_a_real_one_would(slip, complaint):
    given = torch.ones(3)
    with pretend_gpu(), pytest.raises((AssertionError, RuntimeError), match=complaint):
        slip(given)
