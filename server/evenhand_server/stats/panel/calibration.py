"""Learns from people's labels how far to believe each judge."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from evenhand_server.stats import dense
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.panel.ballots import Ballots, side_of

# The penalty on a judge's weight, which keeps a few dozen labels from overfitting a panel.
LEAN_PENALTY = 3.0
FOLDS = 10
# The loss is strongly convex, so Newton's method is done long before this.
MAX_STEPS = 100
TOLERANCE = 1e-10


def gold_and_leans(ballots: Ballots, gold: int, say: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
    """Each pair's gold outcome or NaN, and the other judges' leans as (judges − 1, pairs).

    A lean is 2·(mean outcome) − 1 times the ballot's `say`, or 0 without a vote.
    """
    is_gold = ballots.judge == gold
    labels = ballots.outcome.new_full((ballots.num_pairs,), torch.nan)
    labels[ballots.pair[is_gold]] = ballots.outcome[is_gold]
    leans = ballots.outcome.new_zeros(ballots.num_judges, ballots.num_pairs)
    leans[ballots.judge, ballots.pair] = (2 * ballots.outcome - 1).nan_to_num() * say
    return labels, torch.cat([leans[:gold], leans[gold + 1 :]])


def calibrate(z: Tensor, y: Tensor, penalty: Tensor, monitor: Monitor) -> tuple[Tensor, Tensor]:
    """The γ that minimises Σ BCE(σ(z·γ), y) + ½ Σ penalty·γ², and the inverse of its Hessian.

    `z` has a row for each label in `y`.
    """

    def loss(gamma: Tensor) -> Tensor:
        logit = z @ gamma
        return (softplus(logit, threshold=40) - y * logit).sum() + penalty @ gamma.square() / 2

    gamma = torch.zeros_like(penalty)
    for _ in range(MAX_STEPS):
        g = (z @ gamma).sigmoid()
        hessian = dense.product(z.T * (g * (1 - g)), z, monitor=monitor) + penalty.diag()
        factor = dense.cholesky(hessian, monitor)
        assert factor is not None, "the penalty makes the Hessian positive definite"
        step = torch.cholesky_solve((z.T @ (g - y) + penalty * gamma)[:, None], factor)[:, 0]
        if step.norm() < TOLERANCE:
            break
        # Only a long step can overshoot, and only for a long one does the loss show it.
        while step.norm() > 1 and loss(gamma - step) > loss(gamma):
            step /= 2
        gamma = gamma - step
    assert factor is not None
    return gamma, dense.cholesky_inverse(factor, monitor)


def judge_weights(leans: Tensor, y: Tensor, monitor: Monitor) -> Tensor:
    """Each judge's weight, from its leans on the labelled pairs, as (judges, labels)."""
    return calibrate(leans.T, y, y.new_full((len(leans),), LEAN_PENALTY), monitor)[0]


def held_out_margins(leans: Tensor, y: Tensor, prompt: Tensor, monitor: Monitor) -> Tensor:
    """For each label, the margin for A under weights that were learnt without its prompt's fold."""
    fold, margins = torch.unique(prompt, return_inverse=True)[1] % FOLDS, torch.zeros_like(y)
    for number in range(FOLDS):
        held = fold == number
        margins[held] = judge_weights(leans[:, ~held], y[~held], monitor) @ leans[:, held]
    return margins


def agreement(margins: Tensor, y: Tensor) -> Tensor:
    """How often each row of margins is on the label's side, a tie earning half.

    Labels that are ties do not count. It is NaN if all are.
    """
    winner = side_of(y - 0.5)
    return ((1 + side_of(margins) * winner) / 2)[..., winner != 0].mean(-1)
